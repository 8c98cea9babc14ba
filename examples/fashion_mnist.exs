# Trains a 784-128-10 network on Fashion-MNIST with Axon, and gives its memory back.
#
#     cd bindings/elixir && mix deps.get && mix run ../../examples/fashion_mnist.exs [DEVICE [FOLDER]]

defmodule FashionMnist do
  @batch 128
  @epochs 8

  @spec main([String.t()]) :: :ok
  def main(arguments) do
    device = Enum.at(arguments, 0, "cpu")
    folder = Enum.at(arguments, 1, "/usr/share/datasets/fashion-mnist")
    Nx.default_backend({Frit.Backend, device: device})

    report("before", device)
    accuracy = train_and_test(folder, device)
    Frit.release_memory(device)
    report("after a release", device)
    IO.puts("test accuracy #{Float.round(accuracy, 4)}")
  end

  defp train_and_test(folder, device) do
    model =
      Axon.input("images", shape: {nil, 784})
      |> Axon.nx(&Nx.divide(&1, 255))
      |> Axon.dense(128, activation: :relu)
      |> Axon.dense(10, activation: :softmax)

    trained =
      model
      |> Axon.Loop.trainer(:categorical_cross_entropy, :adam, seed: 0, log: 0)
      |> Axon.Loop.handle_event(:epoch_completed, fn state ->
        loss = Float.round(Nx.to_number(state.step_state.loss), 4)
        report("epoch #{state.epoch + 1}, mean loss #{loss}", device)
        {:continue, state}
      end)
      |> Axon.Loop.run(batches(load(folder, "train")), Axon.ModelState.empty(),
        epochs: @epochs,
        compiler: Frit
      )

    {images, labels} = load(folder, "t10k")

    labels
    |> Axon.Metrics.accuracy(Axon.predict(model, trained, images, compiler: Frit))
    |> Nx.to_number()
  end

  defp batches({images, labels}) do
    [images, labels] |> Enum.map(&Nx.to_batched(&1, @batch, leftover: :discard)) |> Stream.zip()
  end

  defp load(folder, part) do
    <<0x803::32, count::32, 28::32, 28::32, images::binary>> =
      read!(folder, "#{part}-images-idx3-ubyte")

    <<0x801::32, ^count::32, labels::binary>> = read!(folder, "#{part}-labels-idx1-ubyte")
    labels = labels |> Nx.from_binary(:u8) |> Nx.new_axis(1) |> Nx.equal(Nx.iota({10}))
    {images |> Nx.from_binary(:u8) |> Nx.reshape({count, 784}), labels}
  end

  defp read!(folder, name),
    do: folder |> Path.join(name <> ".gz") |> File.read!() |> :zlib.gunzip()

  defp report(moment, device) do
    %{in_use: in_use, reserved: reserved} = Frit.memory_stats(device)
    IO.puts("#{moment}: #{div(in_use, 1000)} kB in use, #{div(reserved, 1000)} kB reserved")
  end
end

FashionMnist.main(System.argv())
