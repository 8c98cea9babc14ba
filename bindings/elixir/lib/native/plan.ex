defmodule Frit.Plan do
  @moduledoc false
  # A computation as a plain term, from which the NIF builds a graph in one call.
  #
  # Values are kept in numbered slots. An expression is a slot, or a tuple of an op's name and its
  # terms, which `c_src/plan.c` lists. A step puts the results of an expression in slots, so that
  # several others can use them. A body may read the slots of the bodies around it.

  @type expression :: non_neg_integer | tuple
  @type step :: {[non_neg_integer], expression}
  @type body :: {parameters :: [non_neg_integer], [step], results :: [expression]}
  @type t :: {slots :: non_neg_integer, inputs :: [{atom, [non_neg_integer]}], body}

  @doc "How many slots, from 0, are left for the parameters of bodies that have no steps."
  @spec scratch_slots() :: pos_integer
  def scratch_slots, do: 4

  @doc "A body of two scalars."
  @spec binary_body((expression, expression -> expression)) :: body
  def binary_body(fun), do: {[0, 1], [], [fun.(0, 1)]}

  @doc "What `fun` makes of the `count` results of an expression."
  @spec let(expression, pos_integer, ([expression] -> [expression])) :: expression
  def let(expression, count, fun) do
    slots = Enum.to_list(0..(count - 1))
    {:let, [], {[], [{slots, expression}], fun.(slots)}}
  end

  @doc "The plan of one expression, which `fun` makes from those of the inputs."
  @spec of_expression([{atom, list}], pos_integer, ([expression] -> expression)) :: t
  def of_expression(inputs, result_count, fun) do
    first_result = scratch_slots() + length(inputs)
    parameters = Enum.to_list(scratch_slots()..(first_result - 1)//1)
    results = Enum.to_list(first_result..(first_result + result_count - 1))
    {first_result + result_count, inputs, {parameters, [{results, fun.(parameters)}], results}}
  end
end
