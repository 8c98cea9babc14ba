# Plans: how the objects of a call become buffers, and buffers its results.

export Assignment, HOST, Input, NUMBER, Output, Plan, RESIDENT, assign!

@enum Origin RESIDENT HOST NUMBER

"An input of the graph, and which of the call's objects supplies it."
struct Input
    object::Int
    origin::Origin # a HOST array is any that has no buffer of its own, views included
    is_updated::Bool
end

"A result of the graph."
struct Output
    type::DataType # of an array or a plain number
    is_number::Bool
    size::Vector{Int}
end

"A child of a mutable container that the function replaces."
struct Assignment
    object::Int
    key::Any
end

"""
A call's objects are those of `flatten` on its arguments, the captured arrays, and then the outputs.
`results` is the layout of a tuple: the function's result, then the value of each assignment.
"""
struct Plan
    arguments::Layout
    scopes::Vector{UnitRange{Int}} # the objects of each argument, within which ties are kept
    ties::Vector{Tie}              # a tied object is no input of its own
    containers::Vector{Int}        # the objects that are neither leaves nor tied
    captured::Vector{Any}
    device::Device
    inputs::Vector{Input}
    outputs::Vector{Output}
    output_bytes::Int
    assignments::Vector{Assignment}
    results::Layout
    result_objects::Vector{Int} # for each leaf of `results`
    result_ties::Vector{Tie}    # among those, counted from the last
    host_calls::Vector{Any}     # that its program points to
end

function assign!(container, key, value)
    container isa Union{Array,Dict} && return (container[key] = value)
    return setfield!(container, key, convert(fieldtype(typeof(container), key), value))
end
