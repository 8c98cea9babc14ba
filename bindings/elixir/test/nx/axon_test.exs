defmodule Frit.AxonTest do
  use ExUnit.Case, async: true
  import Frit.Compare

  # The loss after each step, and the final state.
  defp train(model, batches, options) do
    owner = self()

    state =
      model
      |> Axon.Loop.trainer(
        :categorical_cross_entropy,
        Polaris.Optimizers.adam(learning_rate: 0.01),
        seed: 1,
        log: 0
      )
      |> Axon.Loop.metric(:accuracy)
      |> Axon.Loop.handle_event(:iteration_completed, fn state ->
        send(owner, {:loss, state.step_state.loss})
        {:continue, state}
      end)
      |> Axon.Loop.run(batches, Axon.ModelState.empty(), options)

    {List.to_tuple(for _ <- batches, do: receive(do: ({:loss, loss} -> loss))), state.data}
  end

  defp assert_trains_as_the_evaluator(model, shape) do
    labels = Nx.equal(Nx.iota({4, 1}) |> Nx.remainder(3), Nx.iota({3}))
    batches = for _ <- 1..4, do: {random(shape), labels}
    expected = train(model, batches, compiler: Nx.Defn.Evaluator)
    assert_close(train(model, batches, compiler: Frit), expected, 1.0e-3)
  end

  test "an MLP with dropout" do
    Axon.input("x", shape: {nil, 5})
    |> Axon.dense(8, activation: :tanh)
    |> Axon.dropout(rate: 0.25, seed: 2)
    |> Axon.layer_norm()
    |> Axon.dense(3, activation: :softmax)
    |> assert_trains_as_the_evaluator({4, 5})
  end

  test "a CNN with batch normalisation" do
    Axon.input("x", shape: {nil, 6, 6, 2})
    |> Axon.conv(3, kernel_size: 3, padding: :same, use_bias: false)
    |> Axon.batch_norm()
    |> Axon.relu()
    |> Axon.max_pool(kernel_size: 2)
    |> Axon.conv(2, kernel_size: 2, activation: :tanh)
    |> Axon.avg_pool(kernel_size: {2, 1})
    |> Axon.flatten()
    |> Axon.dense(3, activation: :softmax)
    |> assert_trains_as_the_evaluator({4, 6, 6, 2})
  end

  test "an LSTM" do
    Axon.input("x", shape: {nil, 3, 2})
    |> Axon.lstm(2, seed: 3)
    |> elem(0)
    |> Axon.flatten()
    |> Axon.dense(3, activation: :softmax)
    |> assert_trains_as_the_evaluator({4, 3, 2})
  end
end
