# Times the `mnist` step from Elixir, in turns with the same step from C. bench/run-elixir runs it.
#
#     mix run bench/elixir.exs PATH_OF_FRIT_BENCH

defmodule Bench do
  import Nx.Defn

  @rounds 15
  @seconds 0.4

  defn step({parameters, first, second, count, total}, x, labels) do
    {value, gradient} = value_and_grad(parameters, &loss(&1, x, labels))
    first = map2(first, gradient, &(0.9 * &1 + 0.1 * &2))
    second = map2(second, gradient, &(0.999 * &1 + 0.001 * &2 * &2))
    count = count + 1

    change =
      map2(
        first,
        second,
        &(0.001 * (&1 / (1 - 0.9 ** count)) / (Nx.sqrt(&2 / (1 - 0.999 ** count)) + 1.0e-8))
      )

    {map2(parameters, change, &(&1 - &2)), first, second, count, total + value}
  end

  defnp loss({w1, b1, w2, b2}, x, labels) do
    logits = Nx.dot(Axon.Activations.relu(Nx.dot(x, w1) + b1), w2) + b2
    -Nx.mean(Nx.sum(labels * Axon.Activations.log_softmax(logits), axes: [1]))
  end

  deftransformp(map2(a, b, fun),
    do: List.to_tuple(Enum.zip_with(Tuple.to_list(a), Tuple.to_list(b), fun))
  )

  @spec main([String.t()]) :: :ok
  def main([frit_bench]) do
    Logger.configure(level: :info)
    Nx.default_backend(Frit.Backend)

    {x, labels} =
      {uniform({128, 784}, 1), Nx.equal(Nx.remainder(Nx.iota({128, 1}), 10), Nx.iota({10}))}

    parameters =
      {uniform({784, 128}, 0.06), uniform({128}, 0.1), uniform({128, 10}, 0.15),
       uniform({10}, 0.1)}

    zeros = Nx.Defn.Composite.traverse(parameters, &Nx.multiply(&1, 0))
    start = {parameters, zeros, zeros, Nx.tensor(0), Nx.tensor(0.0)}

    jitted = Nx.Defn.jit(&step/3, compiler: Frit)
    {first_call, _} = :timer.tc(fn -> jitted.(start, x, labels) end)

    compiled =
      Nx.Defn.compile(&step/3, Enum.map([start, x, labels], &Nx.to_template/1), compiler: Frit)

    {axon_start, _} = :timer.tc(fn -> axon_steps(x, labels, 1) end)

    times =
      for _ <- 1..@rounds do
        [
          in_c(frit_bench),
          steps(&jitted.(&1, x, labels), start),
          steps(&compiled.(&1, x, labels), start),
          axon_steps(x, labels, 1000)
        ]
      end

    [c | _] = medians = Enum.zip_with(times, &median/1)

    for {name, time} <- Enum.zip(["C", "Nx.Defn.jit", "Nx.Defn.compile", "Axon.Loop"], medians) do
      IO.puts("#{name}: #{round(time)} µs, #{Float.round(time / c, 2)} of C's")
    end

    IO.puts(
      "the first call: #{div(first_call, 1000)} ms; Axon.Loop to its first step: #{div(axon_start, 1000)} ms"
    )
  end

  defp uniform(shape, bound),
    do: elem(Nx.Random.uniform(Nx.Random.key(0), -bound, bound, shape: shape), 0)

  defp median(list), do: list |> Enum.sort() |> Enum.at(div(length(list), 2))
  defp now, do: System.monotonic_time(:nanosecond) / 1000

  # Of runs of 20 steps, so that the collector's work counts.
  defp median_step(moments),
    do:
      moments
      |> Enum.take_every(20)
      |> Enum.chunk_every(2, 1, :discard)
      |> Enum.map(fn [a, b] -> abs(b - a) / 20 end)
      |> median()

  defp steps(step, start) do
    stop = now() + @seconds * 1.0e6

    start
    |> Stream.iterate(step)
    |> Stream.map(fn _ -> now() end)
    |> Enum.take_while(&(&1 < stop))
    |> median_step()
  end

  defp axon_steps(x, labels, count) do
    loss = &Axon.Losses.categorical_cross_entropy(&1, &2, from_logits: true, reduction: :mean)

    Axon.input("x", shape: {nil, 784})
    |> Axon.dense(128, activation: :relu)
    |> Axon.dense(10)
    |> Axon.Loop.trainer(loss, :adam, seed: 0, log: 0)
    |> Axon.Loop.handle_event(:iteration_completed, fn state ->
      Process.put(:moments, [now() | Process.get(:moments, [])])
      {:continue, state}
    end)
    |> Axon.Loop.run(List.duplicate({x, labels}, count), Axon.ModelState.empty(), compiler: Frit)

    median_step(Process.delete(:moments))
  end

  defp in_c(frit_bench) do
    {line, 0} = System.cmd(frit_bench, ~w(mnist --json --seconds #{@seconds}))
    1.0e6 * JSON.decode!(line)["step"]
  end
end

Bench.main(System.argv())
