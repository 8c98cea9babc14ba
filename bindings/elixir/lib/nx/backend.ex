defmodule Frit.Backend do
  @moduledoc """
  An `Nx.Backend` whose tensors are in frit's pool, on the CPU or a GPU.

      Nx.default_backend({Frit.Backend, device: :cuda})

  Its one option is the `:device`, which by default is the application's, or else the CPU. An op runs
  on the GPU if any of its tensors is there. On the CPU, a binary is read where it lies.
  """
  @behaviour Nx.Backend

  alias Frit.{Blocks, Error, Lowering, Memory, Native, Plan}
  alias Nx.Tensor

  @enforce_keys [:buffer, :device]
  defstruct [:buffer, :device]

  @type t :: %__MODULE__{buffer: reference, device: String.t()}

  @impl true
  def init(options) do
    device =
      Keyword.validate!(options, [:device])[:device] || Application.get_env(:frit, :device, :cpu)

    [device: full_name(to_string(device))]
  end

  defp full_name(name) do
    with nil <- :persistent_term.get({__MODULE__, name}, nil) do
      # As when a module computes a tensor while it is compiled.
      {:ok, _} = Application.ensure_all_started(:frit)
      full = Error.unwrap!(Native.device_name(name))
      :persistent_term.put({__MODULE__, name}, full)
      full
    end
  end

  @doc false
  @spec array(Tensor.t()) :: Native.array()
  def array(%Tensor{data: %__MODULE__{buffer: buffer}}), do: buffer

  def array(%Tensor{data: %Nx.Defn.Expr{}} = tensor) do
    raise ArgumentError,
          "cannot pass a tensor expression as argument to defn, got: #{Kernel.inspect(tensor)}"
  end

  def array(tensor) do
    {type, shape} = Lowering.type_and_shape(tensor)
    {type, shape, Nx.to_binary(tensor)}
  end

  # Storage

  defp moved(out, array, options) do
    device = init(options)[:device]
    [buffer] = Memory.allocate(device, fn -> Native.to_device([array], device) end)
    %{out | data: %__MODULE__{buffer: buffer, device: device}}
  end

  @impl true
  def from_binary(out, binary, options) do
    {type, shape} = Lowering.type_and_shape(out)
    moved(out, {type, shape, binary}, options)
  end

  @impl true
  def to_binary(%Tensor{type: {_, bits}} = tensor, limit) do
    binary = Error.unwrap!(Native.read(array(tensor)))
    binary_part(binary, 0, min(limit * div(bits, 8), byte_size(binary)))
  end

  @impl true
  def inspect(tensor, options) do
    limit = if options.limit == :infinity, do: Nx.size(tensor), else: options.limit + 1
    Nx.Backend.inspect(tensor, to_binary(tensor, limit), options)
  end

  @impl true
  def backend_deallocate(tensor), do: Native.free(array(tensor))

  @impl true
  def backend_copy(tensor, __MODULE__, options), do: moved(tensor, array(tensor), options)
  def backend_copy(tensor, Nx.Tensor, _), do: backend_copy(tensor, Nx.BinaryBackend, [])

  def backend_copy(tensor, backend, options),
    do: backend.from_binary(tensor, Error.unwrap!(Native.read(array(tensor))), options)

  @impl true
  def backend_transfer(tensor, backend, options) do
    if backend == __MODULE__ and init(options)[:device] == tensor.data.device do
      tensor
    else
      copy = backend_copy(tensor, backend, options)
      backend_deallocate(tensor)
      copy
    end
  end

  @impl true
  def from_pointer(_, _, _, _, _), do: raise(ArgumentError, "Frit.Backend takes no pointers")

  @impl true
  def to_pointer(_, _), do: raise(ArgumentError, "Frit.Backend gives no pointers")

  @impl true
  def to_batched(out, tensor, options) do
    {size, total} = {elem(out.shape, 0), elem(tensor.shape, 0)}
    rows = &Nx.slice_along_axis(tensor, &1, &2, axis: 0)
    last = if options[:leftover] == :repeat, do: total - 1, else: total - size

    Stream.map(0..last//size, fn
      start when start + size <= total -> rows.(start, size)
      start -> Nx.concatenate([rows.(start, total - start), rows.(0, start + size - total)])
    end)
  end

  # Ops

  # `lower` is given the arguments with an expression in each tensor.
  defp evaluate(outs, arguments, device, may_view?, lower) do
    tensors = for %Tensor{} = tensor <- List.flatten(arguments), do: tensor
    devices = for %Tensor{data: %__MODULE__{device: device}} <- tensors, do: device
    device = Enum.find(devices, device, &(&1 != "cpu"))

    plan =
      Plan.of_expression(Enum.map(tensors, &Lowering.type_and_shape/1), length(outs), fn slots ->
        {operands, []} = with_slots(arguments, slots)
        lower.(operands)
      end)

    arrays = Enum.map(tensors, &array/1)

    device
    |> Memory.allocate(fn -> Native.evaluate(plan, arrays, device, length(outs), may_view?) end)
    |> Enum.zip_with(outs, &%{&2 | data: %__MODULE__{buffer: &1, device: device}})
  end

  defp with_slots(%Tensor{} = tensor, [slot | slots]), do: {%{tensor | data: slot}, slots}
  defp with_slots(list, slots) when is_list(list), do: Enum.map_reduce(list, slots, &with_slots/2)
  defp with_slots(other, slots), do: {other, slots}

  # A view of a part would keep the whole in memory.
  defp op(name, out, arguments, device \\ "cpu") do
    may_view? = name in [:reshape, :squeeze]
    hd(evaluate([out], arguments, device, may_view?, &Lowering.lower(name, out, &1)))
  end

  @impl true
  def constant(%Tensor{shape: {}} = out, number, options),
    do: from_binary(out, Nx.to_binary(Nx.BinaryBackend.constant(out, number, [])), options)

  def constant(out, number, options), do: op(:constant, out, [number], init(options)[:device])

  @impl true
  def iota(out, axis, options), do: op(:iota, out, [axis], init(options)[:device])

  @impl true
  def eye(out, options), do: op(:eye, out, [], init(options)[:device])

  @impl true
  def block(block, output, arguments, default) do
    if Blocks.native?(block, false) do
      outs = if is_tuple(output), do: Tuple.to_list(output), else: [output]
      results = evaluate(outs, arguments, "cpu", false, &Blocks.lower(block, outs, &1))
      if is_tuple(output), do: List.to_tuple(results), else: hd(results)
    else
      apply(default, [block | arguments])
    end
  end

  # These two take a function, which must be traced.

  @impl true
  def reduce(out, tensor, start, options, fun) do
    out = %{out | data: nil}
    traced(tensor, start, &Nx.Defn.Expr.reduce(out, &1, &2, options, fun))
  end

  @impl true
  def window_reduce(out, tensor, start, sizes, options, fun) do
    out = %{out | data: nil}
    traced(tensor, start, &Nx.Defn.Expr.window_reduce(out, &1, &2, sizes, options, fun))
  end

  defp traced(tensor, start, fun) do
    device = Enum.find_value([tensor, start], &(is_struct(&1.data, __MODULE__) && &1.data.device))
    Nx.Defn.jit_apply(fun, [tensor, start], compiler: Frit, device: device, on_conflict: :force)
  end

  for {name, arity} <- Nx.Backend.behaviour_info(:callbacks),
      not Module.defines?(__MODULE__, {name, arity}) do
    [out | arguments] = Macro.generate_arguments(arity, __MODULE__)

    @impl true
    def unquote(name)(unquote(out), unquote_splicing(arguments)),
      do: op(unquote(name), unquote(out), unquote(arguments))
  end
end
