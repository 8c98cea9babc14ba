# What the extensions for Lux, Flux and Optimisers.jl rest on. The folder `frameworks` tests those.

using Frit: Tracer

"NNlib's convolution of a 2-D image, by its definition."
function convolved(x, w; stride, pad, dilation, groups, is_correlation)
    extent(d) = (size(x, d) + pad[2d-1] + pad[2d] - dilation[d] * (size(w, d) - 1) - 1) ÷ stride[d] + 1
    y = zeros(extent(1), extent(2), size(w, 4), size(x, 4))
    for at in CartesianIndices(y), tap in CartesianIndices(size(w)[1:3])
        offset(d) = is_correlation ? tap[d] - 1 : size(w, d) - tap[d]
        i, j = ((at[d] - 1) * stride[d] + offset(d) * dilation[d] - pad[2d-1] + 1 for d in 1:2)
        channel = (at[3] - 1) ÷ (size(w, 4) ÷ groups) * size(w, 3) + tap[3]
        checkbounds(Bool, x, i, j, 1, 1) && (y[at] += x[i, j, channel, at[4]] * w[tap, at[3]])
    end
    return y
end

@testset "images in NNlib's layout" begin
    x, w = randn(6, 5, 4, 2), randn(3, 2, 2, 4)
    for options in ((stride = (2, 1), pad = (2, 0, 1, 3), dilation = (1, 2), groups = 2, is_correlation = false),
                    (stride = (1, 1), pad = (-1, 1, 0, -1), dilation = (1, 1), groups = 2, is_correlation = true))
        y = convolved(x, w; options...)
        @test agrees(Tracer.planar_conv(x, w; options...), y)
        back = Array(Tracer.transposed_at(x -> Tracer.planar_conv(x, w; options...), size(x), y))
        other = randn(size(x))
        @test dot(back, other) ≈ dot(y, convolved(other, w; options...))
    end
    pooled = Tracer.planar_pool(Frit.meanpool, x, (2, 2); pad = (1, 0, 0, 0), count_include_pad = false)
    @test Array(pooled)[1:2, 2, 3, 1] ≈ [mean(x[1, 3:4, 3, 1]), mean(x[2:3, 3:4, 3, 1])]
    @test Array(Tracer.planar_pool(Frit.maxpool, x, (2, 1); dilation = 2))[1, 1, 2, 2] == maximum(x[[1, 3], 1, 2, 2])
    line = reshape([0.0, 4, 12], 3, 1, 1)
    @test vec(Array(Tracer.resized(line, (5,), true))) == [0, 2, 4, 8, 12]
    @test vec(Array(Tracer.resized(line, (6,), false))) == [0, 1, 3, 6, 10, 12]
end

@testset "gathers and scatters along the last dimensions" begin
    x, indices = randn(2, 3, 4), [2 4; 1 2]
    @test agrees(Tracer.gathered(x, indices), x[:, :, indices])
    @test agrees(Tracer.gathered(x, [(3, 1), (2, 4)]), [x[:, 3, 1] x[:, 2, 4]])
    @test_throws "BoundsError" Tracer.gathered(x, [4], [1])
    @test Array(Tracer.scattered(+, ones(1, 4), reshape(1.0:4, 1, 2, 2), indices)) == [3 6 1 4]
end

@testset "a recurrence is a scan" begin
    cell(w) = (state, x) -> (next = tanh.(w * x .+ something(state, 0)); (next, 2next))
    run(w, xs) = Tracer.recur(cell(w), nothing, xs)
    by_loop(w, xs) = stack(accumulate((state, x) -> cell(w)(state, x)[1], eachcol(xs); init = nothing))
    w, xs = randn(2, 3), randn(3, 9)
    @test agrees(@jit(run(w, xs)), (by_loop(w, xs)[:, end], 2by_loop(w, xs)))
    @test agrees(@jit(run(w, xs[:, 1:1]))[2], 2by_loop(w, xs[:, 1:1]))
    @test gradient_is_right((w, xs) -> sum(run(w, xs)[2]), w, xs; reference = (w, xs) -> 2sum(by_loop(w, xs)))
    lines(count) = Base.count('\n', Frit.code(:graph, run, w, randn(3, count)))
    @test lines(9) == lines(900)

    counting(total, xs) = Tracer.recur((state, x) -> (total .+= x; (state, copy(total))), 0, xs)[2]
    @test agrees(@test_warn("code for each of its 9 steps", @jit counting(zeros(3), xs)), cumsum(xs; dims = 2))
    steps = @jit eachslice(reshape(xs, 3, 3, 3); dims = 2)
    @test agrees(stack(steps; dims = 1), stack(eachslice(reshape(xs, 3, 3, 3); dims = 2); dims = 1))
end

@testset "generators" begin
    draw(rng, x) = (rand!(rng, similar(x)), randn(rng, Float32, 2000), rand(rng))
    rng, g, x = Frit.Generator(1), Frit.compile(draw), zeros(2000)
    twin = copy(rng)
    a, b = Frit.to_host(g(rng, x)), Frit.to_host(g(rng, x))
    @test all(map(!=, a, b)) && Frit.stats(g).compiles == 1 && agrees(draw(twin, FritArray(x)), a)
    @test abs(mean(a[1]) - 0.5) < 0.03 && abs(std(a[2]) - 1) < 0.06 && agrees(g(Random.seed!(rng, 1), x), a)

    noise = Frit.compile(x -> (randn!(similar(x)), randn!(similar(x))))
    Random.seed!(3)
    first, second = Frit.to_host(noise(x)), Frit.to_host(noise(x))
    Random.seed!(3)
    @test allunique([first..., second...]) && Frit.to_host(noise(x)) == first && Frit.stats(noise).compiles == 1
    @test_throws "a loop must carry" @jit Frit.for_loop((_, x) -> randn!(similar(x)), 1, 3, x)
    carried(rng) = Frit.scan((rng, _) -> (rng, rand(rng)), rng; length = 4)[2]
    @test allunique(Array(@jit carried(rng)))
    @test Array(@jit (x -> rand!(Xoshiro(5), similar(x)))(x)) == rand(Xoshiro(5), 2000)
end

@testset "a new closure at each call compiles once" begin
    Frit.set_cache_recompile(:error)
    seen = 0.0
    for scale in (1.0, 2.0, 3.0)
        batch = Frit.to_device(randn(3))
        inner = w -> scale * dot(w, batch)
        loss = w -> (seen = inner(w))
        result = Frit.call_compiled_once(Tracer.withgradient_as_zygote, typeof(loss), Frit.opened(loss), ones(3))
        @test agrees(result.grad[1], scale * Array(batch)) && seen == result.val
    end
    Frit.set_cache_recompile(nothing)
end

@testset "Zygote's conventions, and training mode" begin
    gradient(f, x) = Frit.compile(Tracer.withgradient_as_zygote)(f, x).grad[1]
    found = gradient(p -> sum(abs2, p.z) + length(p.idle), (z = [1.0 + 2im], idle = [1.0]))
    @test Array(found.z) == [2 + 4im] && found.idle === nothing
    mode(x) = x * (1 + Tracer.is_differentiating())
    @test @jit(mode(1.0)) == 1 && Frit.gradient(mode, 1.0) == (2,)

    function hidden(x)
        kept, count = zero(x), length(Frit.active_trace().stores)
        kept .= 3x
        return sum(x .* Tracer.without_derivatives((y = 2x, label = "y"), count).y .+ x .* kept)
    end
    @test Array(Frit.gradient(hidden, [1.0])[1]) == [5]
end

rule(::typeof(sin), x) = nothing
flipped(x) = x
rule(::typeof(flipped), x) = nothing

@testset "a rule that tracing would pass over is refused" begin
    @test Tracer.refuse_rules(rule, (x -> sin(x),)) === nothing
    @test_throws "`rule` of `flipped`" Tracer.refuse_rules(rule, (x -> flipped(x),))
end

@testset "states in place" begin
    function advance!(holder)
        (; total, count, is_on) = Tracer.numbers_at_hand(holder[])
        holder[] = Tracer.overwrite!(holder[], Tracer.numbers_on_device((; total = total .+ count, count = count + 1, is_on)))
        return
    end
    state = @jit Tracer.numbers_on_device((total = zeros(2), count = 1, is_on = true))
    holder, g = Ref(state), Frit.compile(advance!)
    foreach(_ -> g(holder), 1:3)
    @test holder[] === state && Array(state.total) == [6, 6] && repr(state.count) == "4" && Frit.stats(g).compiles == 1

    a, b = Frit.to_device(([1.0], [2.0]))
    @jit ((a, b) -> Tracer.overwrite!((a, b), (b, a)))(a, b)
    grown = @jit Tracer.overwrite!((a,), (a, b))
    @test Frit.to_host((a, b)) == Frit.to_host(grown) == ([2], [1]) && grown[2] !== b

    room = Tracer.room_for_gradient((w = a, tied = a, idle = b))
    @jit Tracer.store_gradient!(room, (w = [3.0], tied = [4.0], idle = nothing))
    @test Frit.to_host(room) == (w = [3], tied = [4], idle = [0])
    @test Tracer.is_on_device((1, Ref(a))) && !Tracer.is_on_device(([1.0]', a)) && Tracer.is_on_device((1, sin)) === nothing
    @test_throws "MLDataDevices" frit_device()
end
