defmodule Frit.CompilerTest do
  use ExUnit.Case
  import Frit.Compare
  import Nx.Defn

  defn collatz(n) do
    while {n, steps = 0}, n != 1 do
      {if(Nx.remainder(n, 2) == 0, do: Nx.quotient(n, 2), else: 3 * n + 1), steps + 1}
    end
  end

  defn running(x) do
    {total, _} =
      while {total = Nx.broadcast(0.0, {3}), scale = 1.0}, row <- x do
        {Nx.sin(total) + scale * row, scale / 2}
      end

    total
  end

  defn graded(x, divisor) do
    shared = x * 2

    cond do
      Nx.all(x > 0) -> {shared, 1}
      divisor != 0 -> {shared + Nx.quotient(10, divisor), 2}
      true -> {-shared, 3}
    end
  end

  test "loops and branches" do
    assert_compiles(&collatz/1, [Nx.tensor(27)])
    assert_compiles(&running/1, [random({5, 3})])
    assert_compiles(&grad(&1, fn x -> Nx.sum(running(x)) end), [random({5, 3})])

    for {x, divisor} <- [{1.0, 0}, {-1.0, 3}, {-1.0, 0}],
        do: assert_compiles(&graded/2, [Nx.tensor([x]), Nx.tensor(divisor)])
  end

  test "vectorised axes, names and containers" do
    x = Nx.vectorize(random({2, 3}), :batch)

    assert_compiles(&%{sum: Nx.sum(&1), parts: {Nx.dot(&1, &2.w), &2.w, &1}}, [
      x,
      %{w: Nx.rename(random({3, 2}), [:in, :out]), idle: 1}
    ])

    assert_compiles(&collatz/1, [Nx.vectorize(Nx.tensor([6, 7]), :start)])
    assert_compiles(&graded/2, [Nx.vectorize(Nx.tensor([[1.0], [-1.0]]), :case), Nx.tensor(2)])
    assert jit_apply(fn _ -> {} end, [1], compiler: Frit) == {}
  end

  test "each signature compiles once, however many processes ask" do
    double = fn x -> Nx.add(x, x) end
    call = &Nx.to_flat_list(jit_apply(double, [&1], compiler: Frit))

    results =
      1..16
      |> Task.async_stream(&call.(Nx.tensor([&1, 1])), max_concurrency: 16)
      |> Enum.map(&elem(&1, 1))

    assert results == Enum.map(1..16, &[2 * &1, 2]) and Frit.stats(double).compiles == 1

    for x <- [
          Nx.tensor([1.0, 2.0]),
          Nx.tensor([1, 2], names: [:a]),
          Nx.vectorize(Nx.tensor([1, 2]), :a)
        ],
        do: call.(x)

    assert Frit.stats(double).compiles == 4

    scaled = fn factor ->
      Nx.to_number(jit_apply(&Nx.multiply(&1, factor), [2], compiler: Frit))
    end

    assert Enum.map([3, 4, 3], scaled) == [6, 8, 6]

    assert Nx.to_number(
             compile(double, [Nx.template({}, :s32)], compiler: Frit, cache: false).(4)
           ) == 8
  end

  defn watched(x) do
    {x, _} =
      while {x, i = 0}, i < 3 do
        {hook(x * 2, :step), i + 1}
      end

    if Nx.sum(x) > 0,
      do: hook(%{x: x, sign: Nx.sign(x)}, &send(self(), {:default, &1})).x,
      else: x
  end

  test "hooks run in order, in the caller, and may use frit" do
    hooks = %{
      step:
        &send(
          self(),
          {:step, Nx.to_flat_list(jit_apply(fn x -> Nx.add(x, 1) end, [&1], compiler: Frit))}
        )
    }

    assert Nx.to_flat_list(jit_apply(&watched/1, [Nx.tensor([1])], compiler: Frit, hooks: hooks)) ==
             [8]

    assert [step: [3], step: [5], step: [9], default: %{x: x, sign: _}] =
             elem(Process.info(self(), :messages), 1)

    assert Nx.to_flat_list(x) == [8]
    assert Nx.to_flat_list(jit_apply(&watched/1, [Nx.tensor([-1])], compiler: Frit)) == [-8]

    assert_raise RuntimeError, "no", fn ->
      jit_apply(&watched/1, [Nx.tensor([1])],
        compiler: Frit,
        hooks: %{step: fn _ -> raise "no" end}
      )
    end

    assert Process.info(self(), :message_queue_len) == {:message_queue_len, 4}
  end

  def sorted(x, options), do: {Nx.tensor(Enum.sort(Nx.to_flat_list(x))), Nx.tensor(options[:n])}
  defn(with_host(x), do: Nx.runtime_call({x, Nx.template({}, :s32)}, x + 1, [n: 5], &sorted/2))

  test "runtime_call" do
    assert_compiles(&with_host/1, [Nx.tensor([3, 1, 2])])
  end

  test "a tensor that has been deallocated is an error to use" do
    x = Nx.iota({1000, 100}, type: :f32, backend: Frit.Backend)
    before = Frit.memory_stats().in_use
    assert Nx.backend_deallocate(x) == :ok and Nx.backend_deallocate(x) == :already_deallocated
    assert Frit.memory_stats().in_use <= before - 400_000

    for use <- [&Nx.to_binary/1, &Nx.exp/1, jit(&Nx.exp/1, compiler: Frit)] do
      assert_raise Frit.Error, ~r/deallocated/, fn -> use.(x) end
    end

    y = Nx.tensor([1, 2], backend: Frit.Backend)

    assert Nx.backend_transfer(y) == Nx.tensor([1, 2]) and
             Nx.backend_deallocate(y) == :already_deallocated
  end

  @tag :tmp_dir
  test "explain, profile and export", %{tmp_dir: folder} do
    {layer, arguments} = {&Nx.tanh(Nx.dot(&1, &2)), [random({8, 4}), random({4, 3})]}
    assert Frit.explain(layer, Enum.map(arguments, &Nx.to_template/1), view: :kernels) =~ "tanh"
    assert Frit.profile(layer, arguments, calls: 2) =~ "the mean of 2 calls"
    assert Frit.export(Path.join(folder, "layer.so"), layer, arguments, name: :layer) == :ok
    assert File.read!(Path.join(folder, "layer.h")) =~ "int layer("

    assert_raise Frit.Error, ~r/callback/, fn ->
      Frit.export(Path.join(folder, "no.so"), &watched/1, [Nx.tensor([1])])
    end
  end
end
