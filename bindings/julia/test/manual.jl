# The Julia blocks of each page of the manual run, in order, as one program.

root = pkgdir(Frit, "..", "..")
pages = [joinpath(folder, name) for folder in ("", "docs", "docs/internals") if isdir(joinpath(root, folder))
         for name in readdir(joinpath(root, folder)) if endswith(name, ".md")]
blocks(page) = [found[1] for found in eachmatch(r"^ *```julia\n(.*?)^ *```$"ms, read(joinpath(root, page), String))]
# The tests in the folder `frameworks` run the page that needs Lux and Flux.
filter!(page -> !isempty(blocks(page)) && page != "docs/lux-and-flux.md", pages)

@testset "the code of $page runs" for page in pages
    program = Module()
    mktempdir(folder -> cd(() -> include_string(program, join(blocks(page), "\n"), page), folder))
    if page in ("README.md", "docs/julia.md")
        @test include_string(program, "Frit.stats(step!).compiles") == 1
    end
end

@test ["README.md", "docs/julia.md"] ⊆ pages
