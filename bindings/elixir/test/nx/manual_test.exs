defmodule Frit.ManualTest do
  use ExUnit.Case

  for {page, last} <- [{"README.md", Axon.ModelState}, {"docs/elixir.md", :ok}] do
    @tag :capture_log
    test "the blocks of #{page} run" do
      text = File.read!(Path.join([__DIR__, "../../../..", unquote(page)]))
      blocks = Regex.scan(~r/^```elixir\n(.*?)^```/ms, text, capture: :all_but_first)
      {{value, _}, _} = ExUnit.CaptureIO.with_io(fn -> Code.eval_string(Enum.join(blocks)) end)
      assert value == unquote(last) or is_struct(value, unquote(last))
    end
  end
end
