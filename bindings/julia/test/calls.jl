mutable struct Running{T,A}
    total::T
    last::A
    name::String
end

struct Rigid
    weight::Matrix{Float32}
end

struct Stack{T,L<:AbstractArray{T}}
    layers::Vector{L}
    scale::T
    width::Int
    Stack(layers::Vector{L}) where {T,L<:AbstractArray{T}} = new{T,L}(layers, 2, length(layers))
end

@testset "a signature compiles once" begin
    scaled(x, s; shift = 0.0) = s .* x .+ shift
    g = @compile scaled(ones(2), 2.0)
    @test Frit.stats(g) == (compiles = 1, disk_hits = 0, calls = 0)
    @test g([1.0, 2], 3.0) == [3, 6] && g([5.0, 6], -1.0) == [-5, -6]
    @test Frit.stats(g).compiles == 1
    @test g(ones(3), 2.0) == [2, 2, 2] && g(ones(2), 2.0) == [2, 2] && g(zeros(3), 2.0) == [0, 0, 0]
    @test Frit.stats(g).compiles == 2
    @test g(ones(2), 2.0; shift = 1.0) == [3, 3] && g(ones(2), 2.0; shift = 2.0) == [4, 4]
    @test Frit.stats(g) == (compiles = 3, disk_hits = 0, calls = 7)
    @test (@jit scaled([1.0], 2.0; shift = 1.0)) == [3] && (@jit abs.([-1])) == [1]
    @test (@jit (x -> g(x, 2.0) .+ 1)([1.0])) == [3]
end

@testset "integers are inputs, unless the function needs to know them" begin
    column, head = Frit.compile((x, i) -> x[:, i]), Frit.compile((x, n) -> x[1:n])
    x = [1 2 3; 4 5 6]
    @test [column(x, i) for i in 1:3] == [[1, 4], [2, 5], [3, 6]] && Frit.stats(column).compiles == 1
    @test [head(x, n) for n in (1, 2, 1)] == [[1], [1, 4], [1]] && Frit.stats(head).compiles == 2
    @test_logs (:warn, r"compiled 8 times") foreach(n -> head(1.0 * x, n), 1:6)
    pick = Frit.compile((x, flag, op) -> flag ? x : op === :negate ? -x : 2x)
    @test [pick([1], true, :negate), pick([1], false, :negate), pick([1], false, :double)] == [[1], [-1], [2]]
    @test (@jit identity((typemax(UInt64), Int8(-3), 0.1f0, 0.1))) === (typemax(UInt64), Int8(-3), 0.1f0, 0.1)
end

@testset "containers" begin
    model, x = Chain((Dense(3 => 4, tanh), Dense(4 => 2))), randn(Float32, 3, 5)
    @test agrees((@compile model(x))(x), model(x))
    rest = (list = [randn(2), randn(3)], table = Dict(:a => [1], :b => [2]), label = "a")
    @cases (model = model, x = x, rest = rest) begin
        (y = model(x), model = Frit.fmap(-, model), label = rest.label, none = nothing)
        ([2v for v in rest.list], Dict(k => v .+ 1 for (k, v) in rest.table), 1 => x)
        (model.layers[2] ∘ model.layers[1])(x)
    end
    @test matches_julia(s -> s.scale * sum(s.layers) / s.width, Stack([randn(2), randn(2)]))
    @test_throws "`weight::Matrix{Float32}` of Rigid" @jit identity(Rigid(ones(1, 1)))
    cycle = Any[]
    @test_throws "same at every call" @compile (x -> x .+ rand())(x)
    @test_throws "contains itself" @jit identity(push!(cycle, cycle))
end

@testset "any layout gives the same result" begin
    x, g = randn(Float32, 4, 4), Frit.compile(x -> 2x)
    for y in (x', view(x, 4:-1:1, 1:2), x .> 0, fill(1.5f0), view(Frit.to_device(x), :, 2:3), Frit.to_device(x)')
        @test agrees(g(y), 2y)
    end
end

struct Shifted <: AbstractVector{Float64} end
Base.size(::Shifted) = (2,)
Base.axes(::Shifted) = (Base.IdentityUnitRange(0:1),)
Base.getindex(::Shifted, i::Int) = 1.0i

struct Censored <: AbstractVector{Float64}
    data::Vector{Float64}
end
Base.size(x::Censored) = size(x.data)
Base.getindex(x::Censored, i::Int) = x.data[i]
Base.sum(x::Censored) = sum(filter(>(0), x.data))

@testset "an array keeps its meaning, or is refused" begin
    g, v = Frit.compile(*), [1.0, 2]
    @test g(v', v) === 5.0 === g(Frit.to_device(v)', v) && g(view(Frit.to_device([1.0 2]), :, :), v) == [5]
    @test g(Diagonal(v), v) == [1, 4] && (@jit (row -> row .*= 2)(v')) == [2 4]
    @test_throws "count from 1" @jit first(Shifted())
    @test_throws "count from 1" @jit (x -> x .+ Shifted())(v)
    @test_throws "pass `Array(x)`" @jit sum(Censored([1, -9999]))
    @test_throws "Diagonal would lose" Frit.to_device((weight = Diagonal(v),))
    @test FritArray(Diagonal(v)) == [2 0; 0 4]
end

@testset "arguments change as they would in Julia" begin
    descend!(p, g, rate) = p .-= rate .* g
    step = Frit.compile(descend!)
    for p in ([1.0, 2], Frit.to_device([1.0, 2]), view([1.0 0; 2 0], :, 1), view(Frit.to_device([1.0 0; 2 0]), :, 1))
        @test step(p, [1.0, 1], 0.5) === p && p == [0.5, 1.5]
        @test (@jit descend!(p, [1.0, 1], 0.5)) === p && p == [0, 1]
    end
    p = Frit.to_device([1.0, 2])
    @test_throws "given twice" step(p, p, 0.5)
    @test_throws "shares memory" step(p, vec(reshape(p, 1, 2)), 0.5)

    function note!(running, total, list, x)
        running.total += sum(x)
        running.last = 2x
        total[] += 1
        list[1], list[2] = list[2], list[1]
        return running
    end
    running, total, list = Running(0.0, zeros(2), "sum"), Ref(0f0), [[1], [2]]
    first_item, g = list[1], Frit.compile(note!)
    @test all(_ -> g(running, total, list, [1.0, 2]) === running, 1:3)
    @test (running.total, running.last, total[], list) == (9, [2, 4], 3, [[2], [1]])
    @test list[2] === first_item && Frit.stats(g).compiles == 1
    @test_throws "cannot add to" @jit push!([[1]], [2])
end

@testset "a call that fails changes nothing" begin
    g = Frit.compile((x, y, i) -> (x .+= 1; y .+= x[i]; nothing))
    x, y = Frit.to_device([1, 2]), [0]
    @test_throws Frit.FritError g(x, y, 3)
    @test x == [1, 2] && y == [0]
    g(x, y, 2)
    @test x == [2, 3] && y == [3]
end

@testset "results are independent" begin
    g = Frit.compile(x -> (y = 2x; (y, y, copy(x), zeros(1))))
    x = Frit.to_device([1.0])
    a, b, c, d = g(x)
    x .= 5
    g(x)[4] .= 1
    @test a === b && a == [2] && c == [1] && d == [0]
end

@testset "captured device arrays stay live" begin
    w, calls = Frit.to_device([1.0, 2]), Frit.to_device([0])
    g = Frit.compile(x -> (calls .+= 1; x .* w))
    @test g([1.0, 1]) == [1, 2]
    w .= 3
    @test g([1.0, 1]) == [3, 3] && calls == [2] && Frit.stats(g).compiles == 1
end

@testset "a traced value does not outlive its trace" begin
    leaked = []
    @jit (x -> (push!(leaked, x, x[1]); x))(ones(1))
    @test_throws "trace had ended" leaked[1] .+ 1
    @test_throws "trace had ended" leaked[2] + 1
    @test_throws "trace had ended" @jit (x -> x .+ leaked[1])(ones(1))
    @test_throws "trace had ended" @jit sum(leaked[1])
    @test repr(leaked[2]) == "traced Float64"
end

@testset "tasks call one function at once" begin
    g = Frit.compile((x, s) -> sum(x) * s)
    tasks = [Threads.@spawn all(s -> g(ones(1 + k % 2), s) == (1 + k % 2) * s, 1.0:200.0) for k in 1:4]
    @test all(fetch, tasks) && Frit.stats(g) == (compiles = 2, disk_hits = 0, calls = 800)
end

@testset "tasks on one thread wait for a trace that yields, or that fails" begin
    g = Frit.compile(x -> (sleep(0.02); length(x) == 1 ? error("too short") : 2x))
    tasks = [@async g(ones(n)) for n in (1, 2, 2, 2)]
    @test_throws "too short" fetch(tasks[1])
    GC.gc()
    @test all(task -> fetch(task) == [2, 2], tasks[2:end])
    @test Frit.stats(g) == (compiles = 1, disk_hits = 0, calls = 3)
end

mutable struct Tally{T}
    total::T
    is_on::Union{Bool,Nothing}
end

@testset "a container at two places is one container" begin
    function add!(pair)
        pair[1].total += 1
        pair[2].total += 10
        return pair[1] === pair[2]
    end
    g, shared, other = Frit.compile(add!), Tally(0.0, true), Tally(0.0, true)
    @test g((shared, shared)) && shared.total == 11
    @test !g((shared, other)) && (shared.total, other.total) == (12, 10)
    @test g((shared, shared)) && shared.total == 23
end

struct Leaky{S,T}
    slope::S
    epsilon::T
end
(layer::Leaky)(x) = (layer.slope > 0 ? max.(x, layer.slope .* x) : x) .+ convert(eltype(x), layer.epsilon)

@testset "floats in fields: converted, or branched on" begin
    shift(layer, x) = x .+ convert(eltype(x), layer.epsilon)
    g, x = Frit.compile(shift), Float32[-1, 2]
    @test agrees(g(Leaky(0, 0.5), x), x .+ 0.5f0) && agrees(g(Leaky(0, 0.25), x), x .+ 0.25f0)
    @test Frit.stats(g).compiles == 1
    h = Frit.compile((layer, x) -> layer(x))
    @test all(layer -> agrees(h(layer, x), layer(x)), (Leaky(0.1f0, 0.5), Leaky(0f0, 0.5), Leaky(0.2f0, 0.5)))
    by_layer, by_x = Frit.gradient((layer, x) -> sum(layer(x)), Leaky(0.5f0, 0.5), x)
    @test Array(by_x) == [0.5, 1]
    @test_throws "no gradient by this field" by_layer.slope + 1
    @test_throws "cannot store a traced value" @jit (x -> zeros(Float32, 1)[1] = sum(x))(x)
end

@testset "structs inside one another are compared in place" begin
    layers(rate, label) = ntuple(i -> (; w = arrays[i], setting = (rate, label, Int8(1), 1:i), tally), 3)
    arrays, tally = Frit.to_device([ones(2), ones(2), ones(2)]), Tally(1.0, nothing)
    g = Frit.compile(layers -> sum(l -> sum(l.w) * l.setting[1] * length(l.setting[2]) * (l.tally.is_on === true ? 2 : 1), layers))
    @test (g(layers(1.0, "a")), g(layers(2.0, "a")), Frit.stats(g).compiles) == (6, 12, 1)
    tally.is_on = true
    @test (g(layers(2.0, "a")), g(layers(2.0, "ab")), Frit.stats(g).compiles) == (24, 48, 3)
end
