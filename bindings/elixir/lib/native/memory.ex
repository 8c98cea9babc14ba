defmodule Frit.Memory do
  @moduledoc false
  # The VM's collector takes a buffer for a few words, whatever it holds. So a process that makes
  # buffers collects itself by their real size.

  alias Frit.{Error, Native}

  # What a process may make between minor collections. It is small, so that a training step writes
  # its results into memory that is still in the processor's cache.
  @minor_bytes 2 * 1024 * 1024
  # A full collection follows when the pool has grown by half since the last, and at least by this.
  @major_bytes 32 * 1024 * 1024

  @doc "The buffers that `make` gives. If memory is short, it collects and tries again."
  @spec allocate(String.t(), (-> Native.buffers())) :: [reference]
  def allocate(device, make) do
    result =
      with {:error, status, _} = error <- make.() do
        if Error.status(status) == :memory and collect_all(device) == :ok,
          do: make.(),
          else: error
      end

    account(device, result)
  end

  @doc "The buffers of a result, which count toward the next collection."
  @spec account(String.t(), Native.buffers()) :: [reference]
  def account(device, result) do
    {buffers, bytes} = Error.unwrap!(result)
    made = Process.get(__MODULE__, 0) + bytes
    Process.put(__MODULE__, if(made < @minor_bytes, do: made, else: 0))
    if made >= @minor_bytes, do: collect(device)
    buffers
  end

  defp collect(device) do
    collect_self(:minor)
    %{in_use: in_use} = stats(device)
    floor = min(Process.get({__MODULE__, device}, 0), in_use)
    grown? = in_use - floor > max(div(floor, 2), @major_bytes)
    if grown?, do: collect_self(:major)
    Process.put({__MODULE__, device}, if(grown?, do: stats(device).in_use, else: floor))
  end

  # A scheduler runs the destructors of resources between processes.
  defp collect_self(type) do
    :erlang.garbage_collect(self(), type: type)
    :erlang.yield()
  end

  defp collect_all(device) do
    Enum.each(Process.list(), &:erlang.garbage_collect/1)
    settle(device, nil)
  end

  defp settle(device, before) do
    Process.sleep(2)
    %{in_use: in_use} = stats(device)
    if before && in_use >= before, do: :ok, else: settle(device, in_use)
  end

  @spec stats(String.t()) :: %{in_use: integer, reserved: integer, peak: integer}
  def stats(device) do
    {in_use, reserved, peak} = Error.unwrap!(Native.memory_stats(device))
    %{in_use: in_use, reserved: reserved, peak: peak}
  end

  @spec release(String.t()) :: :ok
  def release(device) do
    collect_all(device)
    Error.unwrap!(Native.release_memory(device))
    :ok
  end
end
