@testset "products" begin
    @cases (A = randn(Float32, 3, 4), B = randn(Float32, 4, 2), v = randn(Float32, 4), w = randn(Float32, 3)) begin
        (A * B, A * v, A' * w, B' * A', A * B * B', 2 * A * v)
        (v' * v, w' * A, w' * A * v, v * w', (2v') * v, (w' * A)', v'', (v' - v') * v)
        (ones(2, 3) * A, A * ones(Int, 4), ones(Float32, 3)' * w, A * ones(Float32, 2, 4)', Diagonal([1, 2, 3]) * A)
        (dot(v, v), dot(A, A), norm(A), norm(v, 1), norm(v, Inf), norm(v, 3), normalize(v))
        (tr(A * A'), diag(A), tril(A), triu(A, 1), A * A' + I, Diagonal(w) * A, A * [v[1], v[2], 1, 2])
        mul!(w, A, v)
    end
    @cases (large = [3e200, -4e200], small = [3e-200, 4e-200], v = Float32[1e30, 2e30], n = [3, 4]) begin
        (norm(large), norm(large, 3), norm(small) * 1e200, norm(small, -3) * 1e200, norm(v), norm(v, 20), norm(n))
        (norm(0 .* large), norm(large .* Inf), norm(large .* NaN))
    end
    a, b = randn(2, 3, 4), randn(3, 5, 4)
    @test agrees(Frit.batched_mul(a, b), stack(a[:, :, k] * b[:, :, k] for k in 1:4))
    @test_throws r"sizes \(2, 3\) and \(2, 3\)" @jit ones(2, 3) * ones(2, 3)
end

@testset "order" begin
    @cases (x = randn(Float32, 9, 4), v = [0.0, NaN, -0.0, 3, -Inf, 3, -NaN], n = Int8[5, -3, 5, 0, 1]) begin
        (sort(x; dims = 1), sort(x; dims = 2, rev = true), sort(n), sort(n; by = abs, rev = true))
        (sortperm(v), sortperm(v; rev = true), 1 ./ sort(v), sortperm(n))
        (median(x), median(x; dims = 1), median(n), quantile(x[:, 1], 0.3f0), quantile(n, [0.1, 1]))
        (accumulate(max, x; dims = 2), accumulate(min, n))
    end
    x = randn(9, 4)
    @test agrees(Frit.top_k(x[:, 1], 2), (sort(x[:, 1]; rev = true)[1:2], sortperm(x[:, 1]; rev = true)[1:2]))
    @test agrees(Frit.logcumsumexp(x; dims = 2), log.(cumsum(exp.(x); dims = 2)))
    @test agrees(Frit.associative_scan((a, b) -> (a[1] .+ b[1], a[2] .* b[2]), (x, x)),
                 (cumsum(x; dims = 1), cumprod(x; dims = 1)))
    @test agrees(Frit.nonzero([0 3; 1 0], 3), [2, 3, 0])
    @test agrees(Frit.unique_counts([5, 2, 5], 3), ([2, 5, 2], [1, 2, 0]))
    @test agrees(Frit.scatter(*, [1 2; 3 4], [2 3; 5 7], [2, 2]), [1 12; 3 140])
    @test agrees(Frit.scatter(max, [1.0, 2], [4.0, 3], [1, 1]), [4.0, 2])
    @test_throws "BoundsError" Frit.scatter(min, [1, 2], [1], [0])
    key = Frit.random_key(0)
    @test sort(Array(Frit.random_permutation(key, 7))) == 1:7
    @test sort(Array(Frit.random_permutation(key, x)); dims = 2) == sort(x; dims = 2)
    @test Array(Frit.random_choice(key, 3, 2, 2; weights = [0, 1.0, 0])) == fill(2, 2, 2)
end

@testset "reductions" begin
    @cases (x = randn(Float32, 3, 4, 2), n = Int8[100 100; -3 5; 7 2]) begin
        (sum(x), sum(abs2, x), sum(x; dims = 2), sum(abs, x; dims = (1, 3)), sum(x; dims = 5), prod(x; dims = 1))
        (mean(x), mean(x; dims = 2), mean(abs2, x; dims = 1), var(x), std(x; dims = 2, corrected = false))
        (maximum(x), maximum(x; dims = 1), minimum(abs, x; dims = 2:3), extrema(x), maximum(x; init = 9f0))
        (mapreduce(exp, +, x; dims = 3), mapreduce(*, +, x, x), reduce(max, x; dims = 2, init = 0f0))
        (reduce(hypot, x; dims = (1, 2), init = 0f0), reduce((a, b) -> b, x), reduce((a, b) -> a, x))
        (sum(n), reduce(+, n), prod(n; dims = 2), mean(n), cumsum(n; dims = 1), cumprod(x[:, 1, 1]))
        (any(x .> 1), all(>(-9), x), count(>(0), x), count(x .< 0; dims = 1), any(isnan, x; dims = 2), sum(x .> 0))
        (argmax(vec(x)), findmin(x[:, 1, 1]), x == x, x == 2x, 5 in n, sum(a^2 for a in n[:, 1]))
        (sum(x[1:0, :, 1]), prod(x[1:0, :, 1]; dims = 1), all(x[1:0] .> 0), maximum(x[1:0]; init = 0f0))
    end
    @test_throws "empty collection" @jit maximum(zeros(0))
    @test_throws ArgumentError @jit sum(ones(2); dims = 0)
end

@testset "shapes" begin
    @cases (x = randn(Float32, 2, 3, 4), A = randn(Float32, 2, 3), v = randn(Float32, 2)) begin
        (reshape(x, 6, :), vec(x), reshape(A, 3, 2, 1), dropdims(sum(x; dims = 2); dims = 2), size(x), length(x))
        (permutedims(x, (3, 1, 2)), permutedims(A), permutedims(v), transpose(A))
        (vcat(A, A), hcat(A, v), [v; v; 1], [1.0; v], [ones(Int, 2) A], vcat(v))
        ([x; x], [ones(2, 1, 4) x], cat(x, A; dims = 3))
        ([A v; v' v'], [v[1]; v], [v[2], v[1]], reduce(hcat, [v, 2v]), stack([A, A]), stack((v, v); dims = 1))
        (reverse(v), reverse(x; dims = 2), reverse(A), circshift(A, (1, -1)), diff(A; dims = 2))
        (repeat(v, 2), repeat(A, 2, 3), repeat(A; inner = (2, 1), outer = (1, 1, 2)), zero(A), copy(A), collect(v))
        (map(sum, eachcol(A)), [A[i, j] * i for i in 1:2, j in 1:3], ((a, b) = v; a - b))
    end
    @test_throws DimensionMismatch @jit vcat(ones(2, 2), ones(2, 3))
    @test_throws DimensionMismatch @jit reshape(ones(6), 4, 2)
end

@testset "indexing" begin
    @cases (x = randn(Float32, 4, 5, 2), rows = [4, 1, 1], i = 3) begin
        (x[2, 3, 1], x[end], x[7], x[end, :, end], x[2:end-1, 1:2:end, :], x[end:-1:1, 2, 1], x[:], x[3:2, :, 1])
        (x[[1, 3], [5, 1, 2], 2], x[[1 2; 3 4], 1, 1], x[[true, false, true, false], :, 1], x[CartesianIndex(1, 2, 2)])
        (x[rows, :, 1], x[i, rows, :], x[rows], x[:, i .+ (0:1), 1], x[i, i, 1, 1], first(x), last(rows))
        (view(x, :, 2, :), selectdim(x, 3, 2), @views x[2:3, :, :][1, 2:end, 1])
    end
    @test_throws BoundsError @jit (x -> x[3, 1])(ones(2, 2))
    @test_throws BoundsError @jit (x -> x[0:1])(ones(2))
    @test_throws "depends on the data" @jit (x -> x[x .> 0])(ones(2))
    pick = Frit.compile(getindex)
    for bad in (0, -1, 3)
        @test_throws "not within 1:2" pick(ones(2), [bad])
    end
end

@testset "changes in place" begin
    @cases (x = randn(Float32, 4, 3), v = randn(Float32, 4), rows = [4, 1, 1]) begin
        x .-= 0.1 .* v
        (x[2, 3] = 5; x[:, 1] = v; x[end:-2:1, 2] .= 0; x[5:6] .+= 1; nothing)
        (x[rows, 2] = v[1:3]; x[:, [3, 1]] .= v; v[rows[1]] = 9; x[[1, 2], [2, 3]] = [1 2; 3 4]; nothing)
        (v[2:end] .= v[1:end-1]; x[x .< 0] .= 0; nothing)
        (y = vec(x); z = x'; y[2] = 1; z[3, :] .= v; view(x, 1, :) .*= 2; (y, z))
        (y = PermutedDimsArray(reshape(x, 2, 2, 3), (3, 1, 2)); y[:, 1, 2] .= 0; y)
        (old = copy(v); fill!(v, 1); copyto!(x, old); y = similar(v); y .= old; y[1] = 0; y)
        (for column in eachcol(x); column ./= sum(abs, column); end; map!(abs, v, v))
    end
    @test_throws DimensionMismatch @jit (x -> x .= ones(3))(ones(2))
    @test_throws DimensionMismatch @jit (x -> x[:, 1] = ones(3))(ones(2, 2))
end

@testset "device arrays outside a compiled function" begin
    x = randn(Float32, 3, 2)
    d = Frit.to_device(x)
    @test d isa FritArray{Float32,2} && Frit.device(d) == "cpu"
    @test d == x && d ≈ x && d[2, 2] === x[2, 2] && collect(d) isa Matrix
    @test agrees((d' * d, sum(d), exp.(d) .+ x, d[:, 1], [d; d], maximum(d; dims = 1)),
                 (x' * x, sum(x), exp.(x) .+ x, x[:, 1], [x; x], maximum(x; dims = 1)))
    column, twin = view(d, :, 2), deepcopy(d)
    d .= 1
    column[1] = 7
    @test Array(d) == [1 7; 1 1; 1 1] && Array(column) == [7, 1, 1] && twin == x
    @test (zeros(3, 2) .= d .+ 1) == [2 8; 2 2; 2 2]
    @test startswith(repr("text/plain", d), "3×2 FritArray{Float32, 2} on cpu:\n 1.0  7.0")
    Frit.free!(d)
    @test_throws "freed" Array(d)
    @test_throws "freed" sum(d)
    @test_throws "not Complex{Int64}" Frit.to_device([1im])
    @test_throws "at most 8" Frit.to_device(ones(fill(1, 9)...))
end

@testset "statistics and powers" begin
    @cases (A = randn(3, 5), B = [1 2; 3 4]) begin
        (cov(A), cov(A; dims = 2, corrected = false), A[:, 1:3]^5, B^3, B^0)
    end
    @test Frit.bincount([3, 1, 3], 4) == [1, 0, 2, 0]
    @test Frit.histogram([0.5, 1, 3, 4], [0, 1, 3]; weights = [1.0, 2, 4, 8]) == [1, 6]
    @test Frit.finite_difference([0 1 9 16], [0, 1, 3, 4]; dims = 2, edge_order = 2) ≈ [0 2 6 8]
end

function one_by_one(x)
    total = zero(eltype(x))
    for i in eachindex(x)
        total += x[i]
    end
    return total
end

@testset "walking a large array is an error that names the method" begin
    @test @jit(one_by_one(ones(256))) == 256
    @test_throws r"`one_by_one` at .*arrays.jl.* over 256 elements" @jit one_by_one(ones(257))
    @test_throws "in Julia's `foldl`" @jit (x -> foldl(-, x))(ones(20, 20))
    @test_throws "one by one" @jit (x -> foreach(i -> x[i] = i, eachindex(x)))(ones(300))
    @test @jit((x -> Frit.unrolled(() -> one_by_one(x)))(ones(300))) == 300
    @test @jit((x -> sum(_ -> x[1], 1:300))(ones(300))) == 300
    @test one_by_one(FritArray(ones(300))) == 300
end
