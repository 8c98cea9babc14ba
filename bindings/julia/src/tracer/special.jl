# Special functions of numbers, to be broadcast. Names and meanings are those of scipy.special.

export betainc, betaln, digamma, erfc, erfcx, erfinv, gammainc, gammaincc, gammaln, i0e, i1e,
    log_ndtr, logit, ndtr, ndtri, polygamma, xlog1py, xlogy

for (call, meaning) in (
    :(erfc(x)) => "`1 - erf(x)`",
    :(erfcx(x)) => "`exp(x^2) * erfc(x)`",
    :(erfinv(x)) => "The inverse of `erf`.",
    :(ndtr(x)) => "The standard normal distribution's mass below `x`.",
    :(log_ndtr(x)) => "The logarithm of `ndtr`.",
    :(ndtri(p)) => "The inverse of `ndtr`.",
    :(gammaln(x)) => "The logarithm of the absolute value of the gamma function.",
    :(digamma(x)) => "The derivative of `gammaln`.",
    :(betaln(a, b)) => "The logarithm of the absolute value of the beta function.",
    :(gammainc(a, x)) => "The mass below `x` of the gamma distribution of shape `a`.",
    :(gammaincc(a, x)) => "The mass above `x` of the gamma distribution of shape `a`.",
    :(betainc(a, b, x)) => "The beta distribution's mass below `x`.",
    :(xlogy(x, y)) => "`x * log(y)`, but 0 where `x` is 0 and `y` is not NaN.",
    :(xlog1py(x, y)) => "`x * log1p(y)`, but 0 where `x` is 0 and `y` is not NaN.",
    :(logit(p)) => "`log(p / (1 - p))`, the inverse of `sigmoid`.",
    :(i0e(x)) => "The modified Bessel function of order 0, times `exp(-abs(x))`.",
    :(i1e(x)) => "The modified Bessel function of order 1, times `exp(-abs(x))`.",
)
    f, operands... = call.args
    @eval @doc $("    Frit.$call\n\n$meaning") @eager $f($((:($x::Real) for x in operands)...)) =
        scalar_op($(QuoteNode(f)), float(mapreduce(element_type, promote_type, ($(operands...),))),
                  $(operands...))
end

"The derivative of `digamma` of an order from 0 to 8."
@eager polygamma(order::Integer, x::Real) =
    as_number(@op frit_polygamma(order::Cint, as_floats(x)::Value))
