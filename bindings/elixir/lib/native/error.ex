defmodule Frit.Error do
  @moduledoc """
  A failure of the library. Its `status` names the kind, such as `:index` or `:memory`.
  """
  defexception [:status, :message]

  @type t :: %__MODULE__{status: atom, message: String.t()}

  @statuses ~w(ok value type index overflow memory limit unsupported cancelled internal device nan
               file distributed callback)a

  @doc false
  @spec unwrap!(Frit.Native.result(value)) :: value when value: term
  def unwrap!({:ok, value}), do: value

  def unwrap!({:error, status, message}),
    do: raise(__MODULE__, status: status(status), message: message)

  @doc false
  @spec status(non_neg_integer) :: atom
  def status(number), do: Enum.at(@statuses, number, :internal)
end
