defmodule Frit.Native do
  @moduledoc false
  # The NIF. A device is a name such as "cpu", and a plan is as `Frit.Plan` describes it.

  @on_load :load

  @type result(value) :: {:ok, value} | {:error, non_neg_integer, String.t()}
  @type array :: reference | {type :: atom, shape :: [non_neg_integer], binary}
  @type buffers :: result({[reference], bytes :: non_neg_integer})

  defp load, do: :erlang.load_nif(:filename.join(:code.priv_dir(:frit), ~c"frit_nif"), 0)

  @spec to_device([array], String.t()) :: buffers
  def to_device(_arrays, _device), do: absent()

  @spec read(array) :: result(binary)
  def read(_array), do: absent()

  @spec free(reference) :: :ok | :already_deallocated
  def free(_buffer), do: absent()

  @spec new_cache(follows_recompile_policy :: boolean) :: result(reference)
  def new_cache(_follows), do: absent()

  @spec cache_stats(reference) :: {compiles :: integer, disk_hits :: integer}
  def cache_stats(_cache), do: absent()

  # Whoever is to compile must end the lookup, with the program or with nil.
  @spec find(reference, binary) ::
          result(
            {:found, program :: reference, description :: term}
            | {:compile, lookup :: reference, :allow | :warn | :error}
            | :wait
          )
  def find(_cache, _key), do: absent()

  @spec end_lookup(reference, reference | nil) :: result(nil)
  def end_lookup(_lookup, _program), do: absent()

  @spec compile(Frit.Plan.t(), String.t(), term) :: result(reference)
  def compile(_plan, _device, _description), do: absent()

  @spec explain(Frit.Plan.t(), String.t(), String.t()) :: result(String.t())
  def explain(_plan, _target, _view), do: absent()

  @spec profile(Frit.Plan.t(), String.t(), [array], pos_integer) :: result(String.t())
  def profile(_plan, _device, _arguments, _calls), do: absent()

  @spec export(Frit.Plan.t(), String.t(), String.t(), String.t()) :: result(nil)
  def export(_plan, _target, _path, _name), do: absent()

  @spec run(reference, [array]) :: buffers
  def run(_program, _arguments), do: absent()

  @spec evaluate(Frit.Plan.t(), [array], String.t(), pos_integer, boolean) :: buffers
  def evaluate(_plan, _arguments, _device, _result_count, _may_view), do: absent()

  # The job sends `{job, {:callback, number, binaries}}`, to be answered by `resume/2`, and at the
  # end `{job, buffers}`.
  @spec start(reference, [array]) :: result(job :: reference)
  def start(_program, _arguments), do: absent()

  @spec resume(reference, [binary] | :stop) :: :ok
  def resume(_job, _results), do: absent()

  @spec device_name(String.t()) :: result(String.t())
  def device_name(_device), do: absent()

  @spec memory_stats(String.t()) :: result({integer, integer, integer})
  def memory_stats(_device), do: absent()

  @spec set_memory_limit(String.t(), non_neg_integer | float) :: result(nil)
  def set_memory_limit(_device, _limit), do: absent()

  @spec release_memory(String.t()) :: result(nil)
  def release_memory(_device), do: absent()

  @spec set_threads(non_neg_integer) :: result(nil)
  def set_threads(_count), do: absent()

  @spec threads() :: result(pos_integer)
  def threads, do: absent()

  defp absent, do: :erlang.nif_error(:not_loaded)
end
