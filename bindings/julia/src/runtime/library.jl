# Finding libfrit.

export library

const VERSION_WANTED = pkgversion(@__MODULE__)
const CHECKOUT = dirname(dirname(pkgdir(@__MODULE__)))
const LIBRARY = Ref("")

"The builds of the checkout that this package lies in, newest first."
function checkout_builds()
    folders = ("", "release", "test")
    paths = [joinpath(CHECKOUT, "build", folder, "libfrit.so") for folder in folders]
    return sort!(filter!(isfile, paths); by = mtime, rev = true)
end

"A bare name is looked up as the system's loader does it."
function installed_copies()
    name = "libfrit.so.$(VERSION_WANTED.major)"
    prefixes = ("/usr/local", joinpath(homedir(), ".local"))
    paths = [joinpath(prefix, lib, name) for prefix in prefixes for lib in ("lib", "lib64")]
    return [name; filter!(isfile, paths)]
end

function open_library(path::String)
    handle = Libdl.dlopen(path)
    version = VersionNumber(unsafe_string(ccall(Libdl.dlsym(handle, :frit_version), Cstring, ())))
    if Base.thisminor(version) != Base.thisminor(VERSION_WANTED)
        error("$path is frit $version, but this package is for $VERSION_WANTED")
    end
    return Libdl.dlpath(handle)
end

function find_library()
    setting = get(ENV, "FRIT_LIBRARY", "")
    reasons = String[]
    candidates = isempty(setting) ? [checkout_builds(); installed_copies()] : [setting]
    for path in candidates
        try
            return open_library(path)
        catch reason
            push!(reasons, "  " * replace(sprint(showerror, reason), '\n' => ": "))
        end
    end
    problem = isempty(setting) ? "Frit cannot find libfrit" : "FRIT_LIBRARY names no usable libfrit"
    throw(FritError(:unsupported, """
        $problem:
        $(join(reasons, '\n'))
        Build it in frit's checkout with `cmake -B build && cmake --build build`, install it with \
        `cmake --install build`, or set FRIT_LIBRARY to the path of libfrit.so."""))
end

"""
    Frit.library() -> String

The path of libfrit, which is loaded when it is first needed. It is `FRIT_LIBRARY` if that is set,
or else the newest build in the checkout, or else an installed copy.
"""
function library()
    isempty(LIBRARY[]) && (LIBRARY[] = find_library())
    return LIBRARY[]
end
