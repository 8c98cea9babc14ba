# Complex numbers. A traced one is Base's `Complex` with traced parts, so Base's sums, products and
# promotion apply. Here are the functions in which Base would branch on the parts.

is_complex(x) = element_type(x) <: Complex

Value(z::TracedComplex) = @op frit_complex(as_floats(z.re)::Value, as_floats(z.im)::Value)

conjugated(value::Value) = elementwise(:conj, [value])

for T in (ComplexF32, ComplexF64)
    for (A, B) in ((TracedNumber, TracedNumber), (TracedNumber, Real), (Real, TracedNumber))
        @eval (::Type{$T})(re::$A, im::$B) = $T(Complex(re, im))
    end
end

for f in (FLOAT_FUNCTIONS..., :abs, :sign)
    @eval Base.$f(z::TracedComplex) = scalar_op($(QuoteNode(f)), float_type(z), z)
end
Base.inv(z::TracedComplex) = scalar_op(:reciprocal, float_type(z), z)

# Base promotes other pairs to these.
Base.:/(a::Complex{T}, b::Complex{T}) where {T<:TracedNumber} = on_floats(:divide, a, b)
Base.:^(a::Complex{T}, b::Complex{T}) where {T<:TracedNumber} = on_floats(:pow, a, b)
Base.:^(a::Complex{T}, b::T) where {T<:TracedNumber} = on_floats(:pow, a, b)
Base.:^(a::T, b::Complex{T}) where {T<:TracedNumber} = on_floats(:pow, a, b)
Base.:^(z::TracedComplex, n::Integer) = on_floats(:pow, z, n)
Base.:^(z::TracedComplex, n::Bool) = n ? z : one(z)

for (A, B) in ((TracedComplex, Real), (Complex, TracedNumber), (TracedComplex, TracedNumber))
    for f in (:(==), :isequal)
        @eval Base.$f(z::$A, x::$B) = $f(z, complex(x))
        @eval Base.$f(x::$B, z::$A) = $f(z, complex(x))
    end
end
for (A, B) in ((TracedComplex, Complex), (Complex, TracedComplex), (TracedComplex, TracedComplex))
    @eval Base.isequal(a::$A, b::$B) = isequal(a.re, b.re) & isequal(a.im, b.im)
end
