# Code that is written for FFTW.jl calls these functions, and so traces unchanged.
module FritAbstractFFTsExt

using AbstractFFTs: AbstractFFTs
using Frit: Frit, FritArray

@nospecialize
Base.Experimental.@compiler_options compile = min optimize = 0 infer = false

# AbstractFFTs has methods for some kinds of element, with which one for all would tie.
for T in (Any, Real, Union{Integer,Rational}, Complex{<:Union{Integer,Rational}})
    for f in (:fft, :ifft, :bfft, :rfft, :fftshift, :ifftshift)
        @eval AbstractFFTs.$f(x::FritArray{<:$T}, dims) = Frit.$f(x, dims)
    end
    for f in (:irfft, :brfft)
        @eval AbstractFFTs.$f(x::FritArray{<:$T}, n::Integer, dims) = Frit.$f(x, n, dims)
    end
end

end
