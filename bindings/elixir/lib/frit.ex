defmodule Frit do
  @moduledoc """
  An `Nx.Defn.Compiler` that fuses a function into one native program, for a CPU or an NVIDIA GPU.

      Nx.Defn.jit(&Nx.exp/1, compiler: Frit)
      Axon.Loop.run(loop, data, Axon.ModelState.empty(), compiler: Frit, device: :cuda)

  Results are tensors of `Frit.Backend`. The options are:

    * `:device` - `:cpu`, `:cuda` or a name such as `"cuda:1"`. By default it is that of the default
      backend if that is Frit's, or else the application's `:device`, or else the CPU.
    * `:cache` - `false` compiles at every call.
    * `:hooks` - as for any compiler. They run in the calling process, in the order of the program.
  """
  @behaviour Nx.Defn.Compiler

  alias Frit.{Backend, Error, Memory, Native, Program, Tracer}
  alias Nx.Defn.Composite

  @type device :: atom | String.t()

  @doc "Bytes of the device's pool: those `in_use`, those `reserved`, and the `peak` of the first."
  @spec memory_stats(device | nil) :: %{in_use: integer, reserved: integer, peak: integer}
  def memory_stats(device \\ nil), do: Memory.stats(device(device))

  @doc "Bounds the pool, by bytes or by a fraction of the device's memory. `nil` is the default."
  @spec set_memory_limit(device | nil, pos_integer | float | nil) :: :ok
  def set_memory_limit(device \\ nil, limit),
    do: done(Native.set_memory_limit(device(device), limit || 0))

  @doc "Collects the garbage of all processes, and gives the device back what is then not in use."
  @spec release_memory(device | nil) :: :ok
  def release_memory(device \\ nil), do: Memory.release(device(device))

  @doc "Sets the threads that later compiles plan for. `nil` is the default."
  @spec set_threads(pos_integer | nil) :: :ok
  def set_threads(count), do: done(Native.set_threads(count || 0))

  @doc "That setting."
  @spec threads() :: pos_integer
  def threads, do: Error.unwrap!(Native.threads())

  @doc "How many programs the function has needed, and how many of them came from the disk cache."
  @spec stats(function) :: %{compiles: integer, disk_hits: integer}
  def stats(fun), do: Program.stats(name(fun))

  @doc """
  Describes the program for these arguments or templates, without running it. `:view` is `:report`,
  `:graph`, `:simplified`, `:kernels`, `:loops`, `:llvm`, `:assembly` or `:cuda`, and `:target` may
  name another machine, such as `"cuda:sm_90"`.
  """
  @spec explain(function, [term], keyword) :: String.t()
  def explain(fun, arguments, options \\ []) do
    options = Keyword.validate!(options, [:target, view: :report])
    {plan, _} = plan(fun, arguments)
    Error.unwrap!(Native.explain(plan, target(options), to_string(options[:view])))
  end

  @doc "Times each kernel on the CPU, over so many `:calls`."
  @spec profile(function, [term], keyword) :: String.t()
  def profile(fun, arguments, options \\ []) do
    {plan, thunks} = plan(fun, arguments)
    arrays = Enum.map(thunks, &Backend.array(&1.()))

    Error.unwrap!(
      Native.profile(plan, "cpu", arrays, Keyword.validate!(options, calls: 10)[:calls])
    )
  end

  @doc """
  Writes a `.so`, `.a` or `.o` that needs neither frit nor the VM, and its C header. The function
  takes the tensors of its arguments in order, and then those of its results. The options are its
  `:name` and the `:target`.
  """
  @spec export(Path.t(), function, [term], keyword) :: :ok
  def export(path, fun, arguments, options \\ []) do
    options = Keyword.validate!(options, target: "cpu", name: "")
    {plan, _} = plan(fun, arguments)

    done(
      Native.export(plan, target(options), IO.chardata_to_string(path), to_string(options[:name]))
    )
  end

  defp plan(fun, arguments),
    do: Nx.Defn.jit_apply(fun, arguments, compiler: Frit, only_plan: true)

  defp target(options), do: to_string(options[:target] || device(nil))
  defp done(result), do: Error.unwrap!(result) || :ok

  @doc false
  @spec device(device | nil) :: String.t()
  def device(nil) do
    case Nx.default_backend() do
      {Backend, options} -> Backend.init(options)[:device]
      _ -> Backend.init([])[:device]
    end
  end

  def device(name), do: Backend.init(device: name)[:device]

  @impl true
  def __partitions_options__(options),
    do: List.duplicate(options, Keyword.get(options, :max_concurrency, 1))

  @impl true
  def __to_backend__(options), do: {Backend, device: device(options[:device])}

  @impl true
  def __jit__(key, vars, fun, calls, options) do
    if options[:only_plan] do
      {plan, _} = Tracer.trace(fun.(vars), vars, [], :all)
      Enum.map(calls, &{plan, &1})
    else
      __compile__(key, vars, fun, options).(calls)
    end
  end

  @impl true
  def __compile__(key, vars, fun, options) do
    {device, hooks} = {device(options[:device]), Keyword.get(options, :hooks, %{})}
    hooked = hooks |> Map.keys() |> Enum.sort()
    build = fn -> Tracer.trace(fun.(vars), vars, hooked, :used) end

    {program, description} =
      if Keyword.get(options, :cache, true) do
        {module, _} = name = name(key)
        signature = {key, module.module_info(:md5), Enum.map(vars, &signature/1), hooked}
        Program.cached(name, signature, device, build)
      else
        Program.compile(device, build)
      end

    fn calls -> Enum.map(calls, &call(program, description, device, hooks, &1)) end
  end

  defp name(fun) do
    {{:module, module}, {:name, name}} = {Function.info(fun, :module), Function.info(fun, :name)}
    {module, name}
  end

  defp signature(var),
    do: Composite.traverse(var, &{&1.type, &1.shape, &1.names, &1.vectorized_axes})

  defp call(
         program,
         %{inputs: inputs, result: result, callbacks: callbacks},
         device,
         hooks,
         thunks
       ) do
    thunks = List.to_tuple(thunks)
    arguments = Enum.map(inputs, &Backend.array(elem(thunks, &1).()))

    buffers =
      if callbacks == {} do
        Program.run(program, device, arguments)
      else
        Program.run(program, device, arguments, &answer(elem(callbacks, &1), &2, device, hooks))
      end

    filled(result, buffers, &%{&1 | data: %Backend{buffer: &2, device: device}})
  end

  defp filled(template, items, fill) do
    {container, []} = Composite.traverse(template, items, &{fill.(&1, hd(&2)), tl(&2)})
    container
  end

  defp answer({callback, template}, binaries, device, hooks) do
    argument =
      filled(template, binaries, fn tensor, binary ->
        %{tensor | data: Backend.from_binary(Nx.devectorize(tensor), binary, device: device).data}
      end)

    case callback do
      {:fn, fun} ->
        fun.(argument)
        []

      {:named, name, default} ->
        (hooks[name] || default).(argument)
        []

      {:runtime_call, fun, options, expected} ->
        result = fun.(argument, options)

        Nx.compatible?(expected, result) ||
          raise "expected the runtime_call function to match the given output template"

        for tensor <- Composite.flatten_list([result]), do: Nx.to_binary(tensor)
    end
  end
end
