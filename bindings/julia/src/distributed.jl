"""
One script in many processes, its ranks, which `mpirun` starts.

    Frit.Distributed.init()
    grad = Frit.Distributed.all_reduce(grad, :mean)  # in the compiled step

Every rank must make the same calls that hold collectives, in the same order. Such a call succeeds
on all ranks or on none.
"""
module Distributed

using ..Runtime
using ..Tracer: Bundle, checked_op, jit, unbundle_tied

@nospecialize
Base.Experimental.@compiler_options compile = min optimize = 0 infer = false

"""
Joins the job that `mpirun` started, or without one makes this process the only rank. From here on,
the default thread count is this rank's share of its machine's cores, and `"cuda"` is its own GPU.
"""
init() = check(@long frit_distributed_init()::Cint)

"Leaves the job for good, once all ranks do. A script that ends without an error does so by itself."
finalize() = check(@long frit_distributed_finalize()::Cint)

"Ends every rank at once, this one too, with the exit status."
function abort(status::Integer = 1)
    foreach(flush, (stdout, stderr))
    @c frit_distributed_abort(status::Cint)::Cvoid
end

place(number::Cint) = number < 0 ? throw(last_error()) : Int(number)

"This process's number in the job, from 0 as in MPI."
rank() = place(@c frit_distributed_rank()::Cint)

"The number of ranks in the job."
size() = place(@c frit_distributed_size()::Cint)

"This process's number, from 0, among the ranks on its machine."
local_rank() = place(@c frit_distributed_local_rank()::Cint)

"The number of ranks on this machine."
local_size() = place(@c frit_distributed_local_size()::Cint)

"The values of `frit_reduce_op`."
const REDUCTIONS = (:sum, :mean, :max)

"""
    all_reduce(x, op = :sum)

Combines each array and number in `x` with the other ranks', by `:sum`, `:mean` or `:max`.
"""
function all_reduce(tree, op::Symbol = :sum)
    active_trace() === nothing && return jit(all_reduce, tree, op)
    code = findfirst(==(op), REDUCTIONS)
    code === nothing && throw(ArgumentError("the op is :sum, :mean or :max, not :$op"))
    (; values) = bundle = Bundle(tree)
    @op frit_all_reduce(values::Values, (code - 1)::Cint)::Cvoid
    return unbundle_tied(bundle)
end

"""
    broadcast(x; root = 0)

The `x` of rank `root`. The other ranks' arrays and numbers supply only types and sizes.
"""
function broadcast(tree; root::Integer = 0)
    active_trace() === nothing && return jit(tree -> broadcast(tree; root), tree)
    (; values) = bundle = Bundle(tree)
    @op frit_broadcast_from(values::Values, root::Cint)::Cvoid
    return unbundle_tied(bundle)
end

end
