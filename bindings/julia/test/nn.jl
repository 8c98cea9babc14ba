plain_softmax(x; dims = 1) = exp.(x) ./ sum(exp, x; dims)

@testset "activations" begin
    for f in (Frit.relu, Frit.sigmoid, Frit.logsigmoid, Frit.softplus, Frit.swish, Frit.gelu, Frit.leakyrelu, Frit.elu)
        @test matches_julia(map, f, Float32[-100, -2, 0, 0.5, 3, 100])
    end
    x = randn(3, 4)
    @test agrees(Frit.softmax(x), plain_softmax(x))
    @test agrees(Frit.logsoftmax(x; dims = 2), log.(plain_softmax(x; dims = 2)))
    @test Frit.logsumexp(x .+ 1000) ≈ log(sum(exp, x)) + 1000
end

@testset "losses and labels" begin
    x, y, labels = randn(3, 4), rand(3, 4), [1, 3, 2, 3]
    hot = Float32.(1:3 .== labels')
    @test agrees(Frit.onehot(labels, 3), hot) && Frit.onecold(hot) == labels
    @test Frit.embedding(x, [4, 1]) == x[:, [4, 1]]
    @test Frit.mse(x, y) ≈ mean(abs2, x - y)
    @test Frit.huber_loss(x, y) ≈ mean(d -> abs(d) < 1 ? d^2 / 2 : abs(d) - 0.5, x - y)
    @test Frit.logitbinarycrossentropy(x, y) ≈ mean(@. log1p(exp(x)) - x * y)
    @test Frit.logitcrossentropy(x, labels) ≈ Frit.logitcrossentropy(x, hot) ≈
          -sum(hot .* log.(plain_softmax(x))) / 4
    @test_throws Frit.FritError Frit.logitcrossentropy(x, [0, 1, 1, 1])
    mask = [true, false, true, true]
    @test Frit.logitcrossentropy(x, labels .* mask; mask) ≈ Frit.logitcrossentropy(x[:, mask], labels[mask])
    @test agrees(Frit.mse(x, y; mask = mask', reduction = :none), abs2.(x - y) .* mask')
    @test Frit.huber_loss(x, y; reduction = :sum) ≈ 12Frit.huber_loss(x, y)
    @test_throws "Float64[3×4]" Frit.mse(x, ones(4, 3))
end

@testset "normalisation" begin
    x, scale, bias = randn(3, 5), randn(3), randn(3)
    standard(dims) = (x .- mean(x; dims)) ./ sqrt.(var(x; dims, corrected = false) .+ 1e-5)
    @test agrees(Frit.layernorm(x, scale, bias), standard(1) .* scale .+ bias)
    @test agrees(Frit.rmsnorm(x), x ./ sqrt.(mean(abs2, x; dims = 1) .+ 1e-5))
    μ, σ² = Frit.to_device((zeros(3), ones(3)))
    @test agrees(Frit.batchnorm!(x, scale, bias, μ, σ²), standard(2) .* scale .+ bias)
    @test agrees(μ, 0.1vec(mean(x; dims = 2)))
    @test agrees(Frit.batchnorm(x, scale, bias, μ, σ²),
                 (x .- Array(μ)) ./ sqrt.(Array(σ²) .+ 1e-5) .* scale .+ bias)
end

@testset "attention" begin
    q, k, v = randn(4, 3, 2), randn(4, 3, 2), randn(6, 3, 2)
    scores(h, b) = k[2h-1:2h, :, b]' * q[2h-1:2h, :, b] / sqrt(2)
    weights = stack(plain_softmax(ifelse.(1:3 .<= (1:3)', scores(h, b), -Inf)) for h in 1:2, b in 1:2)
    y = stack([v[1:3, :, b] * weights[:, :, 1, b]; v[4:6, :, b] * weights[:, :, 2, b]] for b in 1:2)
    expected, bias = (y, weights), ifelse.(1:3 .<= (1:3)', 0, -Inf)
    @test agrees(Frit.dot_product_attention(q, k, v, bias; nheads = 2), expected)
    @test agrees(Frit.dot_product_attention(q, k, v; nheads = 2, bias, fdrop = w -> 2w), 2 .* expected)
    deep = map(x -> reshape(x, :, 3, 1, 2), (q, k, v))
    @test agrees(Frit.dot_product_attention(deep..., bias; nheads = 2),
                 (reshape(y, 6, 3, 1, 2), reshape(weights, 3, 3, 2, 1, 2)))
    @test all(iszero ∘ Array, Frit.dot_product_attention(q, k, v; mask = falses(3, 3)))
    @test agrees(Frit.dot_product_attention(q, k, v; nheads = 2, is_causal = true), expected)
    @test agrees(Frit.dot_product_attention(q, k, v; nheads = 2, mask = 1:3 .<= (1:3)'), expected)
end

@testset "convolution and pooling" begin
    x, w = randn(2, 7, 4, 2), randn(3, 2, 3, 2)
    y = [sum(w[o, :, :, :] .* x[:, 2i-1:2i+1, j:j+1, n]) for o in 1:3, i in 1:3, j in 1:3, n in 1:2]
    @test agrees(Frit.conv(x, w; stride = (2, 1)), y)
    @test dot(Frit.conv_transpose(y, w; stride = (2, 1)), x) ≈ dot(y, y)
    @test size(Frit.conv(x, w; pad = :same)) == (3, 7, 4, 2) && size(Frit.conv(x, w; pad = (2, 0))) == (3, 9, 3, 2)
    pooled(f) = [f(x[c, 3i-2:3i, 2j-1:2j, n]) for c in 1:2, i in 1:2, j in 1:2, n in 1:2]
    @test agrees((Frit.maxpool(x, (3, 2)), Frit.meanpool(x, (3, 2))), (pooled(maximum), pooled(mean)))
    volume, taps = randn(2, 4, 3, 7, 1), randn(3, 2, 2, 3, 3)
    z = [sum(taps[o, :, :, :, :] .* volume[:, i:i+1, :, 2k-1:2k+1, 1])
         for o in 1:3, i in 1:3, _ in 1:1, k in 1:3, _ in 1:1]
    @test agrees(Frit.conv(volume, taps; stride = (1, 1, 2)), z)
    @test dot(Frit.conv_transpose(z, taps; stride = (1, 1, 2)), volume) ≈ dot(z, z)
    @test agrees(Frit.maxpool(volume, (4, 1, 7)), maximum(volume; dims = (2, 4)))
    @test_throws "NNlib" Frit.conv(randn(8, 8, 3, 1), randn(3, 3, 3, 4))
    @test_throws "stride" Frit.conv(x, w; stride = 0)
end

@testset "random numbers" begin
    a, b = Frit.random_split(Frit.random_key(0))
    normal = Array(Frit.random_normal(a, 100, 100))
    uniform = Array(Frit.random_uniform(b, Float64, 10_000; low = 2, high = 4))
    @test eltype(normal) == Float32 && abs(mean(normal)) < 0.05 && abs(std(normal) - 1) < 0.05
    @test all(x -> 2 <= x < 4, uniform) && abs(mean(uniform) - 3) < 0.05
    @test Frit.random_normal(a, 100, 100) == normal != Frit.random_normal(Frit.random_fold_in(a, 1), 100, 100)
    @test extrema(Array(Frit.random_integers(a, 1:6, 1000))) == (1, 6)
    for range in (typemax(Int)-1:typemax(Int), typemax(UInt64)-1:typemax(UInt64), Int8(-128):Int8(127))
        @test extrema(Array(Frit.random_integers(a, range, 4000))) === (first(range), last(range))
    end
    @test abs(mean(Frit.random_bernoulli(a, 0.2, 10_000)) - 0.2) < 0.02
    @test isapprox(var(Frit.kaiming_normal(a, 200, 50)), 2 / 50; rtol = 0.1)
    @test isapprox(var(Frit.glorot_uniform(a, 30, 10, 5, 5)), 2 / (25 * 40); rtol = 0.1)
    @test Set(Array(Frit.dropout(a, ones(100), 0.5))) == Set([0, 2])
end

@testset "distributions" begin
    key = Frit.random_key(0)
    has_mean(x, expected) = isapprox(mean(Array(x)), expected; rtol = 0.05)
    @test has_mean(Frit.random_exponential(key, 10_000), 1)
    @test has_mean(Frit.random_gumbel(key, Float64, 10_000), MathConstants.eulergamma)
    @test has_mean(Frit.random_gamma(key, 2.5f0, 100, 100), 2.5)
    @test has_mean(Frit.random_beta(key, [2.0, 2.0], 6, 2, 5000), 0.25)
    @test has_mean(Frit.random_poisson(key, fill(30, 100, 10)), 30)
    @test has_mean(Frit.random_categorical(key, log.([0.25, 0.75]), 10_000), 1.75)
    @test Array(Frit.random_categorical(key, [0 -Inf 0; -Inf 0 -Inf])) == [1, 2, 1]
    slope, = @jit Frit.gradient(a -> mean(Frit.random_gamma(Frit.random_key(0), a, 10_000)), 2.5)
    @test isapprox(slope, 1; rtol = 0.05)
end
