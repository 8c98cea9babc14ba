defmodule Frit.Tracer do
  @moduledoc false
  # From Nx's expressions to a plan. `Frit.Lowering` has the ops; this has scopes and control flow.

  alias Frit.{Blocks, Lowering, Plan}
  alias Nx.Defn.{Composite, Expr, Tree}
  alias Nx.Tensor

  defstruct [
    # The names of the hooks that the caller has functions for.
    :hooked,
    :next_slot,
    # Of the scope: its parameters by position, the nodes that it always evaluates, the values of
    # those that it has reached, and its steps in reverse.
    :parameters,
    :certain,
    values: %{},
    steps: [],
    used: MapSet.new(),
    callbacks: [],
    differentiated?: false
  ]

  @type description :: %{inputs: [non_neg_integer], result: Nx.Container.t(), callbacks: tuple}

  @doc "The plan's inputs are `:all` the tensors of `vars`, or those that are `:used`."
  @spec trace(Nx.Container.t(), [Nx.Container.t()], [atom], :all | :used) ::
          {Plan.t(), description}
  def trace(result, vars, hooked, which) do
    tensors = vars |> flatten() |> Enum.sort_by(& &1.data.args) |> List.to_tuple()
    start = %__MODULE__{hooked: Map.from_keys(hooked, true), next_slot: Plan.scratch_slots()}
    {{slots, steps, results}, state} = closed_body(tuple_size(tensors), result, start)

    {slots, positions} =
      slots
      |> Enum.with_index()
      |> Enum.filter(fn {slot, _} -> which == :all or slot in state.used end)
      |> Enum.unzip()

    inputs = for position <- positions, do: Lowering.type_and_shape(elem(tensors, position))
    callbacks = state.callbacks |> Enum.reverse() |> List.to_tuple()

    {{state.next_slot, inputs, {slots, steps, results}},
     %{inputs: positions, result: template(result), callbacks: callbacks}}
  end

  defp flatten(container), do: container |> List.wrap() |> Composite.flatten_list()
  defp template(container), do: Composite.traverse(container, &Nx.to_template/1)

  defp new_slots(count, state) do
    {Enum.to_list(state.next_slot..(state.next_slot + count - 1)//1),
     %{state | next_slot: state.next_slot + count}}
  end

  defp step(count, expression, state) do
    {slots, state} = new_slots(count, state)
    {slots, %{state | steps: [{slots, expression} | state.steps]}}
  end

  # Scopes

  # A body that sees only its own parameters.
  defp closed_body(parameter_count, result, outer) do
    {slots, state} = new_slots(parameter_count, outer)

    {{[], steps, results}, state} =
      branch(result, %{state | parameters: List.to_tuple(slots), values: %{}, certain: %{}})

    {{slots, steps, results}, resume(state, outer)}
  end

  defp branch(result, outer) do
    certain = Enum.reduce(flatten(result), outer.certain, &add_certain/2)
    {results, state} = values(result, %{outer | steps: [], certain: certain})
    {{[], Enum.reverse(state.steps), results}, resume(state, outer)}
  end

  defp resume(state, outer),
    do: struct!(state, Map.take(outer, [:parameters, :certain, :values, :steps]))

  defp operands(%Tensor{data: %Expr{op: :fun}}), do: []

  defp operands(tensor) do
    {_, list} = Tree.apply_args(tensor, :scope, [], &{&1, [&1 | &2]})
    for %Tensor{} = operand <- Enum.reverse(list), do: operand
  end

  defp add_certain(%Tensor{data: %Expr{id: id}}, certain) when is_map_key(certain, id),
    do: certain

  defp add_certain(%Tensor{data: %Expr{op: :cond, id: id, args: [[{first, _} | _], _]}}, certain),
    do: add_certain(first, Map.put(certain, id, true))

  defp add_certain(%Tensor{data: %Expr{id: id}} = tensor, certain),
    do: Enum.reduce(operands(tensor), Map.put(certain, id, true), &add_certain/2)

  # What a branch shares with the scope around it is evaluated before it, and so only once.
  defp hoist(%Tensor{data: %Expr{id: id}} = tensor, {seen, state}) do
    cond do
      is_map_key(seen, id) -> {seen, state}
      is_map_key(state.certain, id) -> {seen, elem(node(tensor, state), 1)}
      true -> Enum.reduce(operands(tensor), {Map.put(seen, id, true), state}, &hoist/2)
    end
  end

  # Nodes. Each gives a list of expressions, which is of one unless it is a tuple.

  defp values(container, state), do: Enum.flat_map_reduce(flatten(container), state, &node/2)

  defp node(%Tensor{data: %Expr{op: :constant, args: [number]}} = tensor, state),
    do: {[Lowering.constant(Nx.devectorize(tensor), number)], state}

  defp node(%Tensor{data: %Expr{id: id, op: op, args: arguments}} = tensor, state) do
    case state.values do
      %{^id => expressions} ->
        {expressions, state}

      _ ->
        {expressions, state} = lower(op, arguments, Nx.devectorize(tensor), state)
        {expressions, %{state | values: Map.put(state.values, id, expressions)}}
    end
  end

  # The tensor, with its expression as its data.
  defp operand(%Tensor{data: %Expr{op: :fun, args: [parameters, result, _]}}, state),
    do: closed_body(length(parameters), result, state)

  defp operand(%Tensor{} = tensor, state) do
    {[expression], state} = node(tensor, state)
    {%{Nx.devectorize(tensor) | data: expression}, state}
  end

  defp operand(list, state) when is_list(list), do: Enum.map_reduce(list, state, &operand/2)
  defp operand(other, state), do: {other, state}

  defp count(%Tensor{type: {:tuple, size}}), do: size
  defp count(%Tensor{}), do: 1

  defp lower(:parameter, [position], _, state) do
    slot = elem(state.parameters, position)
    {[slot], %{state | used: MapSet.put(state.used, slot)}}
  end

  defp lower(:tensor, [tensor], out, state) do
    {type, shape} = Lowering.type_and_shape(out)
    step(1, {:constant, type, shape, Nx.to_binary(tensor)}, state)
  end

  defp lower(:metadata, [inner, metadata], _, state) do
    differentiated? = state.differentiated? or is_map_key(metadata, Nx.Defn.Grad)
    values(inner, %{state | differentiated?: differentiated?})
  end

  defp lower(:elem, [tuple, position], _, state) do
    {expressions, state} = values(tuple, state)
    {[Enum.at(expressions, position)], state}
  end

  defp lower(:while, [initial, _, condition, body], _, state) do
    {carry, state} = values(initial, state)
    {{slots, steps, [test]}, state} = closed_body(length(carry), condition, state)
    {next, state} = closed_body(length(carry), body, state)
    condition = {slots, steps, [Lowering.truth(%{condition | data: test})]}
    step(length(carry), {:while, carry, condition, next}, state)
  end

  defp lower(:cond, [clauses, last], out, state) do
    {_, state} = Enum.reduce(operands(out), {%{}, state}, &hoist/2)
    choose(clauses, last, count(out), state)
  end

  defp lower(:block, [block, arguments, default, _], out, state) do
    {operands, state} = operand(Enum.take_while(arguments, &(not is_list(&1))), state)

    if Blocks.native?(block, state.differentiated?) do
      outs = Enum.map(flatten(default), &Nx.devectorize/1)
      step(count(out), Blocks.lower(block, outs, operands), state)
    else
      {body, state} = closed_body(length(operands), default, state)
      step(count(out), {:let, Enum.map(operands, & &1.data), body}, state)
    end
  end

  defp lower(:hook, [passed, {:token_hook, hooked, callback}, _, _], _, state) do
    {expressions, state} = values(passed, state)
    {expressions, hook(callback, hooked, state)}
  end

  defp lower(:hook, [hooked, callback, _, _], _, state),
    do: values(hooked, hook(callback, hooked, state))

  defp lower(:runtime_call, [argument, fun, expected, options], _, state) do
    types = Enum.map(flatten(expected), &Lowering.type_and_shape/1)
    call_back({:runtime_call, fun, options, expected}, argument, types, state)
  end

  defp lower(op, arguments, out, state) do
    {operands, state} = operand(arguments, state)
    step(1, Lowering.lower(op, out, operands), state)
  end

  defp choose([], last, _, state), do: values(last, state)

  defp choose([{condition, result} | others], last, count, outer) do
    {condition, outer} = operand(condition, outer)
    {first, state} = branch(result, outer)
    {results, state} = choose(others, last, count, %{state | steps: []})
    second = {[], Enum.reverse(state.steps), results}
    step(count, {:cond, Lowering.truth(condition), first, second}, resume(state, outer))
  end

  defp hook(callback, hooked, state) do
    case callback do
      {:named, name, nil} when not is_map_key(state.hooked, name) ->
        elem(values(hooked, state), 1)

      _ ->
        elem(call_back(callback, hooked, [], state), 1)
    end
  end

  defp call_back(callback, argument, result_types, state) do
    {expressions, state} = values(argument, state)
    call = {:callback, length(state.callbacks), expressions, result_types}
    state = %{state | callbacks: [{callback, template(argument)} | state.callbacks]}
    step(length(result_types), call, state)
  end
end
