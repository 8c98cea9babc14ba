defmodule Frit.PlanTest do
  use ExUnit.Case, async: true
  import Frit.Plans
  alias Frit.{Error, Native, Plan, Program}

  @matrix {:reshape, 4, [2, 2]}
  @add Plan.binary_body(&{:xla, "add", [&1, &2]})
  @indices {:constant, :int32, [2], <<3::32-native, 1::32-native>>}
  @start {:constant, :int64, [], <<9::64-native>>}
  @window [[2, 2, 1, 1, 0, 0]]

  # Of the vector [4, 1, 2, 3], in slot 4.
  @cases [
    {{:xla, "multiply", [4, {:iota, :float32, [4], 0}]}, [0, 1, 4, 9]},
    {{:convert, {:frit, "less", [4, number(2.5)]}, :float32}, [0, 1, 1, 0]},
    {{:bitcast, {:bitcast, {:transpose, @matrix, [1, 0]}, :uint32}, :float32}, [4, 2, 1, 3]},
    {{:pad, {:reverse, 4, [0]}, number(7), [1], [-2], [1]}, [7, 3, 7, 2, 7, 1]},
    {{:concat, [{:slice, 4, [1], [4], [2]}, {:broadcast, number(5), [2], []}], 0}, [1, 3, 5, 5]},
    {{:put_slice, 4, [@start], {:dynamic_slice, {:sort, 4, 0, true}, [@start], [2]}},
     [4, 1, 2, 1]},
    {{:scatter, 4, [@indices], {:take, 4, @indices, 0}, true}, [4, 2, 2, 6]},
    {{:dot, @matrix, @matrix, [], [], [1], [0], :float32}, [18, 7, 14, 11]},
    {{:convolution, {:reshape, 4, [1, 1, 4]}, {:broadcast, number(1), [1, 1, 2], []}, [0, 1, 2],
      [0, 1, 2], [0, 1, 2], @window, 1, 1, :float32}, [5, 5]},
    {{:reduce, @matrix, number(10), [0], @add}, [16, 14]},
    {{:reduce_window, {:cumulative_max, 4, 0}, number(0), @window, @add}, [8, 8]},
    {{:select_and_scatter, 4, {:gather, 4, [@indices]}, number(0), @window,
      Plan.binary_body(&{:frit, "greater", [&1, &2]}), @add}, [3, 0, 0, 1]},
    {{:frit, "real", [{:fft, 4, [4], [0]}]}, [10, 2, 2, 2]},
    {{:determinant, @matrix}, [10]},
    {Plan.let({:top_k, 4, 2}, 2, &[hd(&1)]), [4, 3]},
    {{:cond, {:frit, "less", [number(1), number(0)]}, {[], [], [4]},
      {[], [], [{:xla, "negate", [4]}]}}, [-4, -1, -2, -3]},
    {{:while, [4], {[0], [], [{:frit, "less", [{:reduce, 0, number(0), [0], @add}, number(30)]}]},
      {[0], [], [{:xla, "add", [0, 0]}]}}, [16, 4, 8, 12]}
  ]

  defp evaluate(plan), do: Native.evaluate(plan, [floats([4, 1, 2, 3])], "cpu", 1, false)

  test "ops give the same at once and compiled" do
    for {expression, expected} <- @cases do
      plan = plan(4, fn _ -> expression end)
      {[evaluated], _} = Error.unwrap!(evaluate(plan))
      [compiled] = Program.run(compile(plan), "cpu", [floats([4, 1, 2, 3])])
      assert {read(evaluated), read(compiled)} == {expected, expected}
    end
  end

  test "a failure names its cause" do
    for {expression, message} <- [
          {{:reshape, 4, [3]}, ~r/reshape/},
          {{:reshape, 4, List.duplicate(1, 9)}, ~r/at most 8 axes/},
          {{:take, 4, {:constant, :int8, [], <<4>>}, 0}, ~r/index/},
          {{:checked, 4, {:frit, "less", [4, number(4)]}, false, "too large"}, ~r/too large/},
          {Enum.reduce(1..100_000, 4, fn _, x -> {:reverse, x, [0]} end), ~r/nested too deeply/},
          {{:constant, :float32, [2], <<0>>}, ~r/malformed/},
          {{:frit, "nothing", [4]}, ~r/malformed|function/},
          {77, ~r/malformed/}
        ] do
      assert_raise Error, message, fn ->
        Error.unwrap!(evaluate(plan(4, fn _ -> expression end)))
      end
    end
  end

  test "arguments of the wrong form raise" do
    program = compile(doubling(4))
    assert_raise Error, fn -> Program.run(program, "cpu", [floats([1, 2])]) end
    assert_raise Error, fn -> Program.run(program, "cpu", []) end
    assert_raise Error, ~r/tpu/, fn -> compile(doubling(4), "tpu") end

    for array <- [
          program,
          nil,
          {:float32, [4], <<0>>},
          {:float8, [1], <<0>>},
          {:int8, [-1], <<>>},
          {:int8, [2 ** 62, 4], <<>>}
        ] do
      assert_raise ArgumentError, fn -> Native.run(program, [array]) end
    end
  end

  @strange [
    nil,
    -1,
    0,
    3,
    4,
    2 ** 31,
    2 ** 70,
    1.5,
    [],
    [0],
    [-9, 9],
    [0 | 1],
    {},
    {:reshape},
    "",
    <<0>>,
    :float64,
    true
  ]

  defp damaged(term) do
    parts = if is_tuple(term), do: Tuple.to_list(term), else: term

    cond do
      not is_list(parts) or parts == [] or :rand.uniform(12) == 1 ->
        Enum.random(@strange)

      true ->
        at = :rand.uniform(length(parts)) - 1

        parts =
          if :rand.uniform(12) == 1,
            do: List.delete_at(parts, at),
            else: List.update_at(parts, at, &damaged/1)

        if is_tuple(term), do: List.to_tuple(parts), else: parts
    end
  end

  test "a damaged plan gives a result or an error" do
    :rand.seed(:exsss, 1)

    answers =
      for _ <- 1..String.to_integer(System.get_env("FRIT_TEST_COUNT", "300")),
          {expression, _} <- @cases do
        elem(Native.explain(plan(4, fn _ -> damaged(expression) end), "cpu", "graph"), 0)
      end

    assert Enum.sort(Enum.uniq(answers)) == [:error, :ok]
    for _ <- 1..500, do: assert(elem(evaluate(damaged(doubling(4))), 0) in [:ok, :error])
  end
end
