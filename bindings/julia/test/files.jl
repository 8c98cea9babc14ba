folder = mktempdir()
model, x = Chain((Dense(3 => 4, tanh), Dense(4 => 2))), randn(Float32, 3, 5)

@testset "arrays" begin
    path = joinpath(folder, "model.safetensors")
    Frit.save(path, (model = Frit.to_device(model), epoch = 7))
    @test Frit.load(path)["model.layers.1.weight"] == model.layers[2].weight
    @test agrees(Frit.load(path, (model = Frit.fmap(zero, model), epoch = 0)), (; model, epoch = 7))
    @test_throws "extra array \"epoch\"" Frit.load(path, (; model))
    @test_throws "not a Float64" Frit.load(path, (; model, epoch = 0.0))
    @test_throws Frit.FritError Frit.load(joinpath(folder, "absent"))
end

mutable struct Progress
    epoch::Int
    best::Float32
end

@testset "numbers in fields of concrete types" begin
    path = joinpath(folder, "progress.safetensors")
    Frit.save(path, Progress(7, 0.5))
    @test agrees(Frit.load(path, Progress(0, 0)), Progress(7, 0.5))
end

@testset "graphs" begin
    path, resident = joinpath(folder, "model.frit"), Frit.to_device(model)
    predict!(total, input, scale) = (total .+= 1; scale * resident(input))
    Frit.save_graph(path, predict!, [0], x, 1f0)
    @test occursin("input", read(path, String))
    total = [0]
    @test agrees(Frit.load_graph(path)(total, x, 2f0), (2model(x),)) && total == [1]
    @test_throws "saved function" Frit.save_graph(path, x -> resident.layers[1].bias .= 0, x)
end

@testset "deepcopy and serialize copy no handle" begin
    revived(x) = (io = IOBuffer(); serialize(io, x); deserialize(seekstart(io)))
    for copied in (deepcopy, revived)
        layer = Frit.to_device(model.layers[1])
        g, expected = Frit.compile(layer), model.layers[1](x)
        g(x)
        h, weight = copied((g, layer.weight))
        foreach(finalize, [g; g.programs])
        Frit.free!(layer)
        @test agrees(h(x), expected) && weight === h.f.weight
    end
    graph = Frit.load_graph(joinpath(folder, "model.frit"))
    @test deepcopy(graph) === graph && (@jit (s -> deepcopy(s) + s)(1.0)) == 2
end

@testset "a native library" begin
    path = joinpath(folder, "model.so")
    resident, y = Frit.to_device(model), zeros(Float32, 2, 5)
    predict(input, scale) = scale * resident(input)
    Frit.export_library(path, predict, x, 1f0; name = "scores")
    @test occursin("int scores(const float *input, double scale, float *", read(joinpath(folder, "model.h"), String))
    entry = Libc.Libdl.dlsym(Libc.Libdl.dlopen(path), :scores)
    @test 0 == @ccall $entry(x::Ptr{Float32}, 2::Cdouble, y::Ptr{Float32}, C_NULL::Ptr{Cvoid})::Cint
    @test agrees(y, 2model(x))

    path, one = joinpath(folder, "several.so"), zeros(Float32, 2)
    Frit.export_library(path, :many => (predict, x, 1f0), "one" => (x -> resident(x), x[:, 1]))
    many, single = (Libc.Libdl.dlsym(Libc.Libdl.dlopen(path), name) for name in (:many, :one))
    @test 0 == @ccall $many(x::Ptr{Float32}, 3::Cdouble, y::Ptr{Float32}, C_NULL::Ptr{Cvoid})::Cint
    @test 0 == @ccall $single(x::Ptr{Float32}, one::Ptr{Float32}, C_NULL::Ptr{Cvoid})::Cint
    @test agrees((y, one), (3model(x), model(x[:, 1])))

    path, tiny = joinpath(folder, "flushing.so"), [2f0^-100]
    Frit.export_library(path, x -> x .* 2f0^-40, tiny; name = "shrink", flush_subnormals = true)
    entry = Libc.Libdl.dlsym(Libc.Libdl.dlopen(path), :shrink)
    @test 0 == @ccall $entry(tiny::Ptr{Float32}, y::Ptr{Float32}, C_NULL::Ptr{Cvoid})::Cint
    @test y[1] == 0
end
