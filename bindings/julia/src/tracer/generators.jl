# Random's interface on traced arrays, with new numbers at each call of one program.

export Generator

"""
    Frit.Generator(seed = rand(Int), device = "cpu") <: AbstractRNG

A generator of floats whose state is an array, so that a compiled function advances it. It serves
`rand`, `randn`, `rand!`, `randn!`, `copy` and `Random.seed!`.
"""
struct Generator <: AbstractRNG
    key::FritArray{UInt32,1}
end

Generator(seed::Integer = rand(Int), device::AbstractString = "cpu") =
    Generator(to_device(random_key(seed), device))

is_opaque(::Generator) = false

Base.copy(rng::Generator) = Generator(copy(rng.key))
Base.show(io::IO, ::Generator) = print(io, "Frit.Generator")
@eager Random.seed!(rng::Generator, seed::Integer) = (rng.key .= random_key(seed); rng)

function next_key!(rng::Generator)
    kept, drawn = random_split(rng.key)
    rng.key .= kept
    return drawn
end

"Each call of the program seeds a generator from the task's own."
function next_key!(::Random.TaskLocalRNG)
    trace = current_trace()
    trace.region == C_NULL && !trace.freezes || throw(TraceError(
        "a loop, a branch or a saved function cannot draw from the task's generator; give it a " *
        "key or a `Frit.Generator`, which a loop must carry"))
    if trace.generator === nothing
        push!(trace.captured, FreshSeed())
        trace.generator = Generator(random_key(as_number(number_input(Int64))))
    end
    return next_key!(trace.generator)
end

const Drawable = Union{Float16,Float32,Float64}

for (f, draw) in (:rand => :random_uniform, :randn => :random_normal)
    f! = Symbol(f, :!)
    @eval begin
        @eager Random.$f(rng::Generator, T::Type{<:Drawable}, size::Dims) =
            $draw(next_key!(rng), T, size...)
        Random.$f(rng::Generator, T::Type{<:Drawable}, length::Integer, others::Integer...) =
            Random.$f(rng, T, Dims((length, others...)))
        Random.$f(rng::Generator, size::Dims) = Random.$f(rng, Float64, size)
        Random.$f(rng::Generator, length::Integer, others::Integer...) =
            Random.$f(rng, Float64, length, others...)
        Random.$f(rng::Generator) = Random.$f(rng, Float64)

        # Any other generator draws on the host, when the function is traced.
        @eager function Random.$f!(rng::AbstractRNG, x::FritArray{<:Drawable})
            rng isa Union{Generator,Random.TaskLocalRNG} ||
                return copyto!(x, Random.$f(rng, eltype(x), size(x)))
            return store!(x, Value($draw(next_key!(rng), eltype(x), size(x)...)))
        end
        Random.$f!(x::FritArray{<:Drawable}) = Random.$f!(Random.default_rng(), x)
    end
    for T in Base.uniontypes(Drawable)
        @eval Random.$f(rng::Generator, ::Type{$T}) = Random.$f(rng, $T, ())[]
    end
end
