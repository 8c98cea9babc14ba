defmodule Frit.CudaTest do
  # Needs a CUDA device, or the stand-in for its driver.
  use ExUnit.Case
  import Frit.Compare

  @moduletag :cuda

  test "ops run where their tensors are" do
    {x, y} = {random({3, 4}), random({4, 2})}
    result = x |> Nx.backend_copy({Frit.Backend, device: :cuda}) |> Nx.dot(y) |> Nx.add(1)
    assert result.data.device == "cuda:0"
    assert_close(result, Nx.add(Nx.dot(x, y), 1))
    assert Nx.iota({3}, backend: {Frit.Backend, device: :cuda}).data.device == "cuda:0"

    assert_close(
      Nx.Defn.jit_apply(&Nx.negate/1, [result], compiler: Frit),
      Nx.negate(host(result))
    )
  end

  test "Axon trains, and its memory goes back" do
    model = Axon.input("x", shape: {nil, 3}) |> Axon.dense(4, activation: :tanh) |> Axon.dense(1)
    batches = for _ <- 1..3, do: {random({4, 3}), random({4, 1})}

    train = fn device ->
      loop = Axon.Loop.trainer(model, :mean_squared_error, :sgd, seed: 1, log: 0)

      state =
        Axon.Loop.run(loop, batches, Axon.ModelState.empty(), compiler: Frit, device: device)

      {host(state.data), Frit.memory_stats(device).in_use}
    end

    {trained, in_use} = train.(:cuda)
    assert_close(trained, elem(train.(:cpu), 0), 1.0e-4)
    Frit.release_memory(:cuda)
    assert in_use > 0 and match?(%{in_use: 0, reserved: 0}, Frit.memory_stats(:cuda))
  end
end
