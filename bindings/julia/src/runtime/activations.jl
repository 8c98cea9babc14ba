# Activations of plain numbers, so that a model also runs outside Frit.

export elu, gelu, leakyrelu, logsigmoid, relu, sigmoid, softplus, swish

@specialize

"`max(x, 0)`"
relu(x::Real) = max(x, zero(x))
"`1 / (1 + exp(-x))`"
sigmoid(x::Real) = inv(1 + exp(-x))
"`log(1 + exp(x))`, without overflow."
softplus(x::Real) = relu(x) + log1p(exp(-abs(x)))
"`log(sigmoid(x))`, without underflow."
logsigmoid(x::Real) = -softplus(-x)
"`x * sigmoid(x)`, which is also called SiLU."
swish(x::Real) = x * sigmoid(x)
"GELU, in its approximation by tanh."
gelu(x::Real) = x * sigmoid(oftype(float(x), sqrt(8 / π) * (x + 0.044715 * x^3)))
"`x` above zero, and `slope * x` below."
leakyrelu(x::Real, slope::Real = 0.01) = ifelse(x > 0, float(x), oftype(float(x), slope * x))
"`x` above zero, and `α * expm1(x)` below."
elu(x::Real, α::Real = 1) = ifelse(x > 0, float(x), oftype(float(x), α * expm1(x)))
