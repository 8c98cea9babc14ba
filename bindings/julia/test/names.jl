@testset "what the manual names is public, and what is public has a docstring" begin
    @test filter(name -> Base.isexported(Frit, name), names(Frit)) == Symbol.(["@compile", "@jit", "AutoFrit", "Frit", "FritArray", "frit_device"])
    if VERSION >= v"1.11"
        manual = read(joinpath(pkgdir(Frit), "..", "..", "docs", "julia.md"), String)
        mentioned = [Symbol(found[1]) for found in eachmatch(r"(?:Frit\.|`)(\w+!?)", manual)]
        is_frits(name) = name in names(Frit.Runtime) || name in names(Frit.Tracer)
        @test filter(name -> is_frits(name) && !Base.ispublic(Frit, name), mentioned) == []
        @test Base.ispublic(Frit.Distributed, :all_reduce) && !Base.ispublic(Frit, :Buffer)
        @test Docs.undocumented_names(Frit) == Docs.undocumented_names(Frit.Distributed) == []
    end
end
