defmodule Frit.Program do
  @moduledoc false
  # Compiled plans. Each function has a cache of the library's, which is found by its name.

  require Logger
  alias Frit.{Error, Memory, Native}

  @type name :: {module, atom}
  @type builder :: (-> {Frit.Plan.t(), description :: term})

  @spec create_table() :: atom
  def create_table, do: :ets.new(__MODULE__, [:public, :named_table, read_concurrency: true])

  @doc "A program and its description. `build` is called once for each key, however many ask."
  @spec cached(name, term, String.t(), builder) :: {reference, term}
  def cached(name, key, device, build) do
    find(
      cache(name),
      :erlang.term_to_binary({device, key}, [:deterministic]),
      name,
      device,
      build
    )
  end

  @spec compile(String.t(), builder) :: {reference, term}
  def compile(device, build) do
    {plan, description} = build.()
    {Error.unwrap!(Native.compile(plan, device, description)), description}
  end

  @spec stats(name) :: %{compiles: integer, disk_hits: integer}
  def stats(name) do
    {compiles, disk_hits} = Native.cache_stats(cache(name))
    %{compiles: compiles, disk_hits: disk_hits}
  end

  defp cache({module, _} = name) do
    case :ets.lookup(__MODULE__, name) do
      [{_, cache}] ->
        cache

      [] ->
        # One function of a library serves many models.
        users? = not Regex.match?(~r/^Elixir\.(Nx|Axon|Polaris|Frit)\b/, Atom.to_string(module))
        :ets.insert_new(__MODULE__, {name, Error.unwrap!(Native.new_cache(users?))})
        cache(name)
    end
  end

  defp find(cache, key, name, device, build) do
    case Error.unwrap!(Native.find(cache, key)) do
      {:found, program, description} ->
        {program, description}

      :wait ->
        Process.sleep(1)
        find(cache, key, name, device, build)

      {:compile, lookup, policy} ->
        try do
          review(policy, name)
          {program, _} = compiled = compile(device, build)
          Error.unwrap!(Native.end_lookup(lookup, program))
          compiled
        after
          Native.end_lookup(lookup, nil)
        end
    end
  end

  defp review(:allow, _), do: :ok

  defp review(policy, {module, function} = name) do
    message =
      "#{inspect(module)}.#{function} has been compiled #{stats(name).compiles} times, and " <>
        "needs another program: for a new shape or type, or a new value in its closure or options"

    if policy == :warn,
      do: Logger.warning(message),
      else: raise(Error, status: :value, message: message)
  end

  @doc "Runs a program that has no callbacks."
  @spec run(reference, String.t(), [Native.array()]) :: [reference]
  def run(program, device, arguments),
    do: Memory.allocate(device, fn -> Native.run(program, arguments) end)

  @doc "Runs one that has. `answer` is called in this process, with each one's number and data."
  @spec run(reference, String.t(), [Native.array()], (integer, [binary] -> [binary])) ::
          [reference]
  def run(program, device, arguments, answer) do
    job = Error.unwrap!(Native.start(program, arguments))
    Memory.account(device, serve(job, answer))
  end

  defp serve(job, answer) do
    receive do
      {^job, {:callback, number, binaries}} ->
        try do
          Native.resume(job, answer.(number, binaries))
        catch
          kind, reason ->
            Native.resume(job, :stop)
            serve(job, fn _, _ -> :stop end)
            :erlang.raise(kind, reason, __STACKTRACE__)
        end

        serve(job, answer)

      {^job, result} ->
        result
    end
  end
end
