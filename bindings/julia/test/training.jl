"Three steps on sum(abs2, p), each by `change(p, gradient, step)`."
function descended(change, p)
    for step in 1:3
        p = p - change(p, 2p, step)
    end
    return p
end

function adam_by_hand(eta; lambda = 0)
    m = v = 0
    return function (p, g, step)
        m, v = 0.9 .* m .+ 0.1 .* g, 0.999 .* v .+ 0.001 .* g .^ 2
        return @. eta * (m / (1 - 0.9^step) / (sqrt(v / (1 - 0.999^step)) + 1e-8) + lambda * p)
    end
end

function running(next, change)
    kept = 0
    return (p, g, step) -> (kept = next.(kept, g); change.(kept, g))
end

@testset "optimisers" begin
    step!(state, model) = Frit.update!(state, model, Frit.gradient(model -> sum(abs2, model.p), model)[1])
    start = [3.0, -4]
    for (rule, change) in Any[
        Frit.Descent(0.1) => (p, g, _) -> 0.1g,
        Frit.Momentum(0.1, 0.5) => running((v, g) -> 0.5v + g, (v, g) -> 0.1v),
        Frit.Nesterov(0.1, 0.5) => running((v, g) -> 0.5v + g, (v, g) -> 0.1 * (g + 0.5v)),
        Frit.RMSProp(; eta = 0.1, epsilon = 0.5) => running((s, g) -> 0.9s + 0.1g^2, (s, g) -> 0.1g / (sqrt(s) + 0.5)),
        Frit.Adam(0.1) => adam_by_hand(0.1),
        Frit.AdamW(0.1, (0.9, 0.999), 0.5) => adam_by_hand(0.1; lambda = 0.5),
        Frit.OptimiserChain(Frit.ClipGlobalNorm(1), Frit.WeightDecay(0.2), Frit.Descent(0.1)) =>
            (p, g, _) -> 0.1 * (normalize(g) + 0.2p),
        Frit.OptimiserChain(Frit.Adam(0.1), Frit.WeightDecay(0.2)) => adam_by_hand(0.1; lambda = 2),
        Frit.OptimiserChain(Frit.OptimiserChain(Frit.Descent(2), Frit.AdamW(0.1, (0.9, 0.999), 0.5)),
                            Frit.Descent(3)) =>
            adam_by_hand(0.3; lambda = 0.5),
        Frit.WeightDecay(0.2) => (p, g, _) -> g + 0.2p,
        Frit.ClipGlobalNorm(1) => (p, g, _) -> normalize(g),
        Frit.Descent(step -> Frit.cosine_schedule(step, 0.1, 0, 4)) =>
            (p, g, step) -> 0.05 * (1 + cospi((step - 1) / 4)) * g,
    ]
        model = Frit.to_device((p = start, labels = [1, 2]))
        state, g = Frit.setup(rule, model), Frit.compile(step!)
        foreach(_ -> g(state, model), 1:3)
        @test agrees(model, (p = descended(change, start), labels = [1, 2]); rtol = 1e-3)
        @test Frit.stats(g).compiles == 1
    end

    model, g = (p = [1.0],), Frit.compile(step!)
    state = Frit.setup(Frit.Descent(0.25), model)
    g(state, model)
    g(Frit.adjust!(state, 0.125), model)
    @test model.p == [0.375] && Frit.stats(g).compiles == 1
    @test Frit.update(state, model, (p = [1.0],))[2].p == [0.25] && model.p == [0.375]
    @test Frit.update!(state, model, (p = [3.0],))[2].p == model.p == [0]
    @test_throws DimensionMismatch Frit.update!(state, model, (p = [1.0, 2],))
    @test_throws "Frit.cond" Frit.update!(Frit.setup(Frit.Descent(n -> n < 3 ? 1.0 : 0.1), model), model, model)
    @test Frit.linear_schedule(3, 1, 0, 4) ≈ 0.25 && Frit.exponential_schedule(4, 1, 0.5, 2) ≈ 0.25
    @test Frit.warmup_cosine_schedule(1, 0, 1, 0, 2, 10) ≈ 0.5
end

@testset "a new rate leaves the velocity as it is" begin
    model = (p = [0.0],)
    state = Frit.setup(Frit.Momentum(1.0, 0.5), model)
    Frit.update!(state, model, (p = [1.0],))
    Frit.update!(Frit.adjust!(state; eta = 0), model, (p = [1.0],))
    @test model.p == [-1.5]
end

@testset "a parameter without a gradient stays as it is, and so does its state" begin
    model, change = (p = [3.0, -4], q = [1.0]), adam_by_hand(0.1; lambda = 0.5)
    state = Frit.setup(Frit.AdamW(0.1, (0.9, 0.999), 0.5), model)
    for _ in 1:3
        before = copy(model.p)
        Frit.update!(state, model, (p = nothing, q = [1.0]))
        Frit.update!(state, model, nothing)
        @test model.p == before
        Frit.update!(state, model, (p = 2model.p, q = nothing))
    end
    @test model.p ≈ descended(change, [3.0, -4])
end

@testset "each link of a chain has its own count, which a missing gradient does not stop" begin
    model = (p = [0.0], q = [0.0])
    rule = Frit.OptimiserChain(Frit.Adam(step -> 1.0 + step), Frit.Momentum(step -> 0.5^step, 0))
    state = Frit.setup(rule, model)
    Frit.update!(state, model, (p = [2.0], q = nothing))
    Frit.update!(state, model, (p = nothing, q = [3.0]))
    @test [model.p; model.q] ≈ [-1, -1] rtol = 1e-6
    @test [state.arrays[i][] for i in (1, 2, 7)] == [2, 2, 2] && length(state.arrays) == 10

    Frit.update!(Frit.setup(Frit.OptimiserChain(), model), model, (p = [1.0], q = [2.0]))
    @test [model.p; model.q] ≈ [-2, -3] rtol = 1e-6
end

@testset "tied arrays are one parameter" begin
    w, path = [1.0 1 1; 1 1 1], tempname()
    loss(m) = 2sum(m.a) + 3sum(m.b) + m.t[3, 1]
    step!(state, m) = (Frit.update!(state, m, Frit.gradient(loss, m)[1]); nothing)
    is_tied(m) = m.a === m.b && m.t' === m.a
    expected = [0.5 0.5 0.4; 0.5 0.5 0.5]
    for run in (step!, Frit.compile(step!)), move in (deepcopy, Frit.to_device, Frit.to_host ∘ Frit.to_device)
        model = move((t = w', a = w, b = w))
        run(Frit.setup(Frit.Descent(0.1), model), model)
        @test is_tied(model) && Array(model.a) ≈ expected
    end
    model = Frit.to_device((t = w', a = w, b = w))
    state, grad = Frit.setup(Frit.Adam(0.1), model), Frit.gradient(loss, model)[1]
    stepped = Frit.update(state, model, grad)[2]
    @test is_tied(stepped) && Array(stepped.a) ≈ 0.9w && is_tied(deepcopy(model))
    serialize(path, model)
    @test is_tied(deserialize(path))
    Frit.save(path, stepped)
    @test is_tied(Frit.load(path, model)) && Frit.load(path, model).b == stepped.a
    @test_throws "Frit.update!" Frit.fmap((p, g) -> p - 0.1g, model, grad)

    # One compiled function tells a tied model from one that is not, whichever comes first.
    apart = Frit.fmap(copy, (t = Frit.to_device(w)', a = Frit.to_device(w), b = Frit.to_device(w)))
    g = Frit.compile(m -> m.a === m.b)
    @test [g(m[(:a, :b)]) for m in (apart, model, apart, model)] == [false, true, false, true]
    @test_throws "Tied arrays count once" Frit.update!(state, apart, grad)
    Frit.save(path, grad)
    @test_throws "different values" Frit.load(path, model)
end

@testset "states that version 0.1.0 saved go on as they were" begin
    # Each has taken two steps on the sum of squares.
    cases = (
        adam = Frit.Adam(0.1) => () -> adam_by_hand(0.1),
        momentum = Frit.Momentum(0.1, 0.5) => () -> running((v, g) -> 0.5v + g, (v, g) -> 0.1v),
        nesterov = Frit.Nesterov(Base.Fix1(^, 0.5), 0.5) => function ()
            v = 0
            return (p, g, step) -> (v = 0.5v .+ g;
                step < 3 ? 0.5^(step - 1) * (g + 0.5v) : 0.25 * 1.5g + 0.5^2 * 0.5 * 2(v - g))
        end,
        chain = Frit.OptimiserChain(Frit.WeightDecay(0.2), Frit.AdamW(0.1, (0.9, 0.999), 0.5)) =>
            () -> adam_by_hand(0.1; lambda = 0.5),
    )
    blank = (p = zeros(2), q = zeros(1))
    like = map(case -> (model = deepcopy(blank), state = Frit.setup(case.first, blank)), cases)
    runs = Frit.load(joinpath(@__DIR__, "states-0.1.0.safetensors"), like)
    for ((; model, state), (_, change)) in zip(runs, cases)
        Frit.update!(state, model, Frit.fmap(x -> 2x, model))
        @test model.p ≈ descended(change(), [3.0, -4])
    end

    path = tempname()
    Frit.save(path, (rule = Frit.Descent(0.25),))
    @test Frit.load(path, Frit.setup(Frit.Descent(), blank)).rule.eta == 0.25

    state, io = Frit.setup(Frit.Momentum(0.1), blank), IOBuffer()
    pop!(state.arrays)
    state.arrays[1] .= 2
    serialize(io, state)
    @test deserialize(seekstart(io)).arrays == Any[[0.2, 0.2], [0.0], [0, 0]]
end

@testset "a whole step is one program" begin
    loss(model, x, y) = mean(abs2, model(x) .- y)
    function train!(model, state, total, x, y)
        value, (grad,) = Frit.withgradient(model -> loss(model, x, y), model)
        Frit.update!(state, model, grad)
        total .+= value
        return nothing
    end
    validate(model, total, x, y) = total + loss(model, x, y)

    plain = Chain((Dense(2 => 16, Frit.relu), Dense(16 => 1)))
    x = rand(Float32, 2, 64)
    y = x[1:1, :] .* x[2:2, :]
    model, total = Frit.to_device((plain, fill(0f0)))
    state = Frit.setup(Frit.Adam(0.01), model)
    step! = @compile train!(model, state, total, x, y)
    step!(model, state, total, x, y)
    @test total[] ≈ loss(plain, x, y)
    foreach(_ -> step!(model, state, total, x, y), 1:500)
    score = @compile validate(model, 0f0, x, y)
    @test score(model, score(model, 0f0, x, y), x, y) ≈ 2loss(Frit.to_host(model), x, y)
    @test score(model, 0f0, x, y) < 1e-3
    @test Frit.stats(step!).compiles == Frit.stats(score).compiles == 1

    # Julia's layout is the library's, reversed, so nothing is transposed on the way forward.
    @test !occursin("transpose", Frit.code(:simplified, model, x))
end
