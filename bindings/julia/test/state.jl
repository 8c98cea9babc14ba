# A compiled function gives what calling the function would give now, or throws.

module Settings
rate = 1.0
end

gain, offsets = 2.0, [0.0, 0.0]
const TRAINING = Ref(true)
const OPTIONS = Dict(:shift => 0.0)

helper(x) = gain .* x .+ offsets
struct Scaler end
(::Scaler)(x; rate = Settings.rate) = rate .* x
uses_globals(layer, x) = TRAINING[] ? map(y -> y + OPTIONS[:shift], layer(helper(x))) : -x

@testset "globals, and what is in them" begin
    g, x = Frit.compile(uses_globals), [1.0, 2]
    for change in (() -> nothing, () -> (global gain = 3.0), () -> offsets[2] = 1, () -> (global offsets = [5.0, 6]),
                   () -> setglobal!(Settings, :rate, 0.5), () -> OPTIONS[:shift] = 7, () -> TRAINING[] = false)
        change()
        @test g(Scaler(), x) == uses_globals(Scaler(), x) == g(Scaler(), x)
    end
    TRAINING[] = true
    @test g(Scaler(), x) == uses_globals(Scaler(), x) && Frit.stats(g).compiles == 7
end

mutable struct Knob
    level::Float64
end

@testset "what a closure captures" begin
    w, knob, layers, device = [1.0, 2], Knob(1), Any[abs], Frit.to_device([1.0])
    f(x) = foldl((x, layer) -> layer.(x), layers; init = x .* w .* knob.level .+ sum(w) .+ device)
    g, x = Frit.compile(f), [1.0, -5]
    for change in (() -> nothing, () -> w .= 2, () -> w = [3.0], () -> push!(w, 4), () -> knob.level = 2,
                   () -> push!(layers, sqrt), () -> device = Frit.to_device([2.0]))
        change()
        @test Array(g(x)) ≈ Array(f(x))
    end

    count = Ref(0)
    counting = Frit.compile(x -> x * (count[] += 1))
    @test [counting(1.0) for _ in 1:3] == [1, 2, 3]

    # The inner function shares `loss` with this block, but only as a name for its own result.
    step = Frit.compile(x -> (loss = sum(x); 2loss))
    loss = step([1.0])
    loss = step([2.0])
    @test loss == 4 && Frit.stats(step).compiles == 1
end

inner_rule(x) = 2x
outer_rule(x) = inner_rule(x) .+ 1
redefined = Frit.compile(outer_rule)
@test redefined([1.0]) == [3]
unrelated(x) = x
@test redefined([1.0]) == [3] && Frit.stats(redefined).compiles == 1
inner_rule(x::AbstractVector) = 5x
@test redefined([1.0]) == [6]

@testset "the host's random generators" begin
    x, rng = ones(2), Xoshiro(1)
    for f in (x -> x .+ rand(), x -> x .+ randn(2), x -> x .+ rand(rng), x -> x[randperm(rng, 2)])
        @test_throws "Frit.random_normal" Frit.compile(f)(x)
        @test_throws "same at every call" Frit.save_graph(tempname(), f, x)
    end
    @test_throws "same at every call" Frit.compile((rng, x) -> x .+ rand(rng))(MersenneTwister(1), x)
    for f in (x -> x .+ rand.(), x -> x .+ rand.(rng), x -> map(y -> y + rand(rng), x),
              x -> Frit.for_loop((i, s) -> s + rand(), 1, 3, 0.0))
        @test_throws "same for every element, or at every step" @jit f(x)
    end
    @test allunique(Array(@jit (x -> x .+ rand(2))(x)))
    @test Frit.compile(x -> x .+ rand(Xoshiro(1)))(x) == x .+ rand(Xoshiro(1))
end
