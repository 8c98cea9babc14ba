rules = [
    Descent(0.1), Momentum(), Nesterov(), RMSProp(), RMSProp(centred = true), Rprop(), Adam(0.1),
    Lion(), RAdam(0.1), AdaMax(), OAdam(), AdaGrad(), AdaDelta(), AMSGrad(), NAdam(),
    AdamW(lambda = 0.1), AdamW(lambda = 0.1, couple = false), AdaBelief(), WeightDecay(), SignDecay(),
    ClipGrad(0.5), ClipNorm(1), ClipNorm(1, Inf), AccumGrad(3), Optimisers.MixedPrecision(Adam(0.1)),
    OptimiserChain(WeightDecay(0.1), ClipNorm(0.5), Adam(0.1)),
    OptimiserChain(AccumGrad(2), ClipNorm(0.5), AccumGrad(2), RAdam(0.1)),
    OptimiserChain(OptimiserChain(SignDecay(), AccumGrad(3)), Momentum()),
]

@testset "every rule is tried" begin
    defined = [T for T in map(name -> getfield(Optimisers, name), names(Optimisers))
               if T isa Type && T <: Optimisers.AbstractRule && !isabstracttype(T)]
    @test all(T -> any(rule -> rule isa T, rules), defined)
end

@testset "$rule" for rule in rules
    plain = (w = randn(3, 2), inner = (b = randn(4), n = [1, 2]))
    models = plain, on_frit(plain), on_frit(plain)
    states = map(model -> Optimisers.setup(rule, model), models)
    compiled = Frit.compile((state, model, gradient) -> (Optimisers.update!(state, model, gradient); nothing))
    for step in 1:9
        gradient = (w = randn(3, 2), inner = (b = randn(4), n = nothing))
        step == 5 && foreach(state -> Optimisers.adjust!(state, 0.05), states)
        Optimisers.update!(states[1], models[1], deepcopy(gradient))
        Optimisers.update!(states[2], models[2], on_frit(gradient))
        compiled(states[3], models[3], gradient)
    end
    @test close_to(models[2], plain; rtol = 1e-5) && close_to(models[3], plain; rtol = 1e-5)
    @test Frit.stats(compiled).compiles == 1
    @test close_to(on_host(states[2]).w.state, states[1].w.state; rtol = 1e-5)
end

@testset "tied and frozen arrays, and update without changes" begin
    w, v = randn(3, 2), randn(2)
    plain = (a = w, b = w', c = w, d = v, e = v', frozen = randn(2))
    gradient = map(x -> randn(size(x)), plain)
    for update! in (Optimisers.update!, Frit.compile(Optimisers.update!))
        models = deepcopy(plain), on_frit(plain)
        states = map(model -> Optimisers.setup(Adam(0.1), model), models)
        foreach(state -> Optimisers.freeze!(state.frozen), states)
        for _ in 1:3
            Optimisers.update!(states[1], models[1], gradient)
            update!(states[2], models[2], on_frit(gradient))
        end
        @test close_to(models[2], models[1]) && Array(models[2].frozen) == plain.frozen
        _, next = Optimisers.update(states[2], models[2], on_frit(gradient))
        @test close_to(next, Optimisers.update(states[1], models[1], gradient)[2])
        @test close_to(models[2], models[1]) && next.a === next.c === next.b'
        @test (back = on_host(next); back.a === back.c === back.b')
    end
end

@testset "a state that was made on the host, and a norm that is not finite" begin
    plain, gradient = (w = randn(3),), (w = randn(3),)
    state = Optimisers.setup(RAdam(0.1), plain)
    model, moved = on_frit((plain, state))
    for _ in 1:7
        Optimisers.update!(state, plain, gradient), Optimisers.update!(moved, model, gradient)
    end
    @test close_to(model, plain)
    @test_throws "not finite" Optimisers.update!(Optimisers.setup(ClipNorm(), model), model, (w = [1, NaN, 1],))
    @test close_to(model, plain)
end
