# Run by each of two ranks.

using Frit, Statistics, Test
using Frit: Distributed

include("support.jl")

Distributed.init()
rank = Distributed.rank()
@test (Distributed.size(), Distributed.local_size(), Distributed.local_rank()) == (2, 2, rank)
@test Distributed.all_reduce((a = [rank, 10], b = 1.5 + rank)) == (a = [1, 20], b = 4)
@test Distributed.all_reduce([rank, -rank], :max) == [1, 0]
@test Distributed.broadcast([rank + 5]; root = 1) == [6]
tied = [1.0 + rank]
shared = Distributed.broadcast((a = tied, b = tied))
@test shared.a === shared.b && shared.a == [1]

# Each rank has half of the batch, and together they take the step of the whole.
x, y = [1.0 2 3 4], [2.0 1 5 3]
function step!(w, x, y)
    (grad,) = Frit.gradient(w -> mean(abs2, w * x .- y), w)
    w .-= 0.01 .* Distributed.all_reduce(grad, :mean)
end
w, half = ones(1, 1), 2rank .+ (1:2)
Frit.compile(step!)(w, x[:, half], y[:, half])
@test w[1] ≈ 1 - 0.01 * 2mean((x - y) .* x)

failure = try @jit (i -> Distributed.all_reduce(FritArray([1])[i]))(1 + rank) catch error; error end
@test failure.status == (rank == 0 ? :distributed : :index)
println("rank $rank passed")
