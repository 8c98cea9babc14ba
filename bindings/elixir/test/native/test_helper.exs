# The stand-in for the CUDA driver is built where the toolkit is installed.
ExUnit.start(exclude: if(System.get_env("FRIT_TEST_STANDIN"), do: [], else: [:cuda]))

defmodule Frit.Plans do
  @moduledoc false
  alias Frit.{Error, Native, Plan, Program}

  def floats(list),
    do: {:float32, [length(list)], for(x <- list, into: <<>>, do: <<x::float-32-native>>)}

  def zeros(count), do: {:float32, [count], <<0::size(32 * count)>>}
  def read(buffer), do: for(<<x::float-32-native <- Error.unwrap!(Native.read(buffer))>>, do: x)
  def number(x), do: {:constant, :float32, [], <<x::float-32-native>>}

  def plan(count, fun), do: Plan.of_expression([{:float32, [count]}], 1, fn [x] -> fun.(x) end)
  def doubling(count), do: plan(count, &{:xla, "add", [&1, &1]})
  def compile(plan, device \\ "cpu"), do: elem(Program.compile(device, fn -> {plan, nil} end), 0)

  @doc "Adds 1 until the first element is negative, which it may never be."
  def counting(steps \\ []) do
    condition = {[0], [], [{:frit, "greater_equal", [{:reshape, 0, []}, number(0)]}]}
    plan(1, &{:while, [&1], condition, {[0], steps, [{:frit, "add", [0, number(1)]}]}})
  end

  def in_use(device \\ "cpu"), do: Frit.Memory.stats(device).in_use

  @doc "Returns once the condition holds, or at the test's timeout."
  def await(condition), do: condition.() || (Process.sleep(5) && await(condition))
end
