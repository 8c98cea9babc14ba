# Looking into programs.

export Explanation, Profile, code, explain, profile

"""
Calls `action` on the recording of `f(arguments...)`, in which ops cite the user's lines, and on its
watch. `f` may be compiled or not.
"""
function with_recording(action, f, arguments::Tuple; freezes::Bool = false)
    call = (f isa Compiled ? f.f : f, arguments, (;))
    recording, watch = record_to_keep(call; cites_lines = true, freezes)
    try
        return action(recording, watch)
    finally
        close(recording)
    end
end

"What [`explain`](@ref) gives. It prints as a report."
struct Explanation
    kernels::Vector{String}
    peak_bytes::Int
    source::String # LLVM IR, or CUDA C
    report::String
end

Base.show(io::IO, explanation::Explanation) = print(io, explanation.report)

function Explanation(program::Program)
    handle = program.handle
    count = @c frit_program_kernel_count(handle::Ptr{Cvoid})::Cint
    text(pointer) = with_julia_sizes(unsafe_string(checked(pointer)))
    return GC.@preserve program Explanation(
        [text(@c frit_program_kernel(handle::Ptr{Cvoid}, i::Cint)::Ptr{UInt8}) for i in 0:count-1],
        @c(frit_program_peak_bytes(handle::Ptr{Cvoid})::Csize_t),
        unsafe_string(checked(@c frit_program_source(handle::Ptr{Cvoid})::Ptr{UInt8})),
        text(@c frit_program_report(handle::Ptr{Cvoid})::Ptr{UInt8}))
end

"""
    Frit.explain(f, args...; target) -> Explanation

Compiles `f` for these arguments without running it, and describes the program by its `kernels`,
`peak_bytes` and `source`. `target` names another machine, such as `"cuda:sm_90"`.
"""
function explain(f, arguments...; target = nothing)
    with_recording(f, arguments) do recording, watch
        target = something(target, default_target(recording))
        with_options(target, flushes(f); keep_source = true) do options
            Explanation(Program(recording, watch, options))
        end
    end
end

"""
    Frit.code(view, f, args...; target) -> String

One stage of the compile as text. The views are `:graph`, `:simplified`, `:kernels`, `:report`,
`:dot`, `:loops`, `:llvm`, `:assembly` and `:cuda`. Their shapes are row-major, and so reversed.
"""
function code(view::Symbol, f, arguments...; target = nothing)
    with_recording(f, arguments) do recording, _
        with_options(something(target, default_target(recording)), flushes(f)) do options
            graph = finish!(recording)
            take_text(@c frit_explain(
                graph::Ptr{Cvoid}, options::Ptr{Cvoid}, view::Cstring)::Ptr{UInt8})
        end
    end
end

"The start of a `frit_profile_row`."
struct ProfileRow
    name::Cstring
    kernel::Ptr{Cvoid}
    runs::Cdouble
    seconds::Cdouble
    share::Cdouble
    flops::Cdouble
    bytes::Cdouble
end

"What [`profile`](@ref) gives. It prints as a report."
struct Profile
    seconds::Float64 # the mean of a call
    kernels::Vector{NamedTuple} # name, runs, seconds, share, flops, bytes
    report::String
    trace::String # JSON, for Perfetto
end

Base.show(io::IO, profile::Profile) = print(io, profile.report)

function Profile(handle::Ptr{Cvoid})
    kernels = map(0:(@c frit_profile_kernel_count(handle::Ptr{Cvoid})::Cint) - 1) do i
        row = unsafe_load(@c frit_profile_kernel(handle::Ptr{Cvoid}, i::Cint)::Ptr{ProfileRow})
        name = with_julia_sizes(unsafe_string(row.name))
        (; name, row.runs, row.seconds, row.share, row.flops, row.bytes)
    end
    report = unsafe_string(@c frit_profile_report(handle::Ptr{Cvoid})::Cstring)
    return Profile(@c(frit_profile_seconds(handle::Ptr{Cvoid})::Cdouble), kernels,
                   with_julia_sizes(report),
                   unsafe_string(@c frit_profile_trace(handle::Ptr{Cvoid})::Cstring))
end

"""
    Frit.profile(f, args...; calls = 10) -> Profile

Times each kernel of `f`, and gives `seconds`, `kernels` and a `trace` for Perfetto. No argument
changes.
"""
function profile(f, arguments...; calls::Integer = 10)
    with_recording(f, arguments) do recording, _
        call, handle = Call(recording), C_NULL
        try
            bind_inputs!(call, recording.plan)
            handle = with_options(default_target(recording), flushes(f)) do options
                checked(@long frit_profile_new(
                    finish!(recording)::Ptr{Cvoid}, options::Ptr{Cvoid}, call.buffers::Ptr{Buffer},
                    length(call.buffers)::Cint, calls::Cint)::Ptr{Cvoid})
            end
            Profile(handle)
        finally
            @c frit_profile_free(handle::Ptr{Cvoid})::Cvoid
            clear!(call, recording.plan)
        end
    end
end
