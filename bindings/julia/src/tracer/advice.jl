# Mistakes in traced code, and the user's line that made them.

const OWN_FOLDERS = (pkgdir(@__MODULE__, "src"), pkgdir(@__MODULE__, "ext"))

function is_user_code(frame::StackTraces.StackFrame)
    file = String(frame.file)
    (frame.from_c || frame.line <= 0) && return false
    if isabspath(file)
        return !any(folder -> startswith(file, folder), OWN_FOLDERS) &&
               !occursin(r"/share/julia/(base|stdlib)/", file)
    end
    return startswith(file, "REPL[") || file == "none"
end

"The innermost frame of a backtrace that is in the user's code, or `nothing`."
function user_frame(backtrace)
    for address in backtrace, frame in StackTraces.lookup(address)
        is_user_code(frame) && return frame
    end
    return nothing
end

const BRANCH_ADVICE = """
    cannot branch on a traced value, which is not known until the program runs. In place of `if`, \
    `?:`, `&&` and `||`, write `ifelse(c, a, b)`, `&` and `|`, or `Frit.cond(c, f, g)`; in place \
    of `while`, write `Frit.while_loop`"""

const STORE_ADVICE = """
    cannot store a traced value in a plain array, or in a field of a concrete type. Make the array \
    with `similar(x)` or `zero(x)`, and give the field a type parameter"""

"What to throw in place of an exception that Julia has just raised on meeting a traced number."
function explained(error)
    error isa TypeError && error.got isa TracedNumber || return error
    advice = error.context == "" && error.func === :if ? BRANCH_ADVICE : STORE_ADVICE
    frame = user_frame(catch_backtrace())
    return TraceError(frame === nothing ? advice : "at $(frame.file):$(frame.line): $advice")
end
