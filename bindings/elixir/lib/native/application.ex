defmodule Frit.Application do
  @moduledoc false
  use Application

  alias Frit.{Error, Native}

  @impl true
  def start(_type, _arguments) do
    Error.unwrap!(Native.set_threads(Application.get_env(:frit, :threads, 0)))

    for {device, limit} <- Application.get_env(:frit, :memory_limits, []) do
      Error.unwrap!(Native.set_memory_limit(to_string(device), limit))
    end

    Frit.Program.create_table()
    Supervisor.start_link([], strategy: :one_for_one)
  end
end
