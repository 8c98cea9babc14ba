# The library's failures, and the user's mistakes in traced code, as exceptions.

export CALLBACK_FAILURE, DIVIDE_ERROR, FritError, TraceError, check, checked, last_error, status_code,
    with_julia_sizes

"The values of `frit_status` after `FRIT_OK`."
const STATUSES =
    [:value, :type, :index, :overflow, :memory, :limit, :unsupported, :cancelled, :internal,
     :device, :nan, :file, :distributed, :callback]

status_code(status::Symbol) = Cint(findfirst(==(status), STATUSES)::Int)

"""
    Frit.FritError

A failure of the library. Its `status` is one of $(join(map(s -> "`:$s`", STATUSES), ", ")).
"""
struct FritError <: Exception
    status::Symbol
    message::String
end

"""
    Frit.TraceError

Code that cannot be traced. The message says what to write instead.
"""
struct TraceError <: Exception
    message::String
end

Base.showerror(io::IO, error::FritError) = print(io, "FritError: ", error.message)
Base.showerror(io::IO, error::TraceError) = print(io, "TraceError: ", error.message)

"Rewrites `float32[2, 3]` as `Float32[3×2]`, which is what the user knows it as."
function with_julia_sizes(message::String)
    pattern = r"\b(bool|u?int\d+|b?float\d+|complex\d+)\[([\d, ]*)\]"
    function rewrite(text)
        name, extents = match(pattern, text).captures
        name = replace(uppercasefirst(name), "Uint" => "UInt", "Bfloat" => "BFloat",
                       "Complex64" => "ComplexF32", "Complex128" => "ComplexF64")
        return "$name[$(join(reverse(split(extents, ", ")), '×'))]"
    end
    return replace(message, pattern => rewrite)
end

"The message of the check that stands for Julia's `DivideError`."
const DIVIDE_ERROR = "DivideError: an integer is divided by zero, or the least one by -1"

"The key under which a task holds what its latest callback threw."
const CALLBACK_FAILURE = :frit_callback_failure

@noinline function last_error()
    status = get(STATUSES, @c(frit_last_status()::Cint), :internal)
    message = unsafe_string(@c frit_last_error()::Cstring)
    status === :value && occursin(DIVIDE_ERROR, message) && return DivideError()
    status === :callback && haskey(task_local_storage(), CALLBACK_FAILURE) &&
        return pop!(task_local_storage(), CALLBACK_FAILURE)
    return FritError(status, with_julia_sizes(message))
end

@specialize
check(status::Cint) = status == 0 ? nothing : throw(last_error())
checked(handle::Ptr) = handle == C_NULL ? throw(last_error()) : handle
@nospecialize
