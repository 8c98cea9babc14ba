defmodule Frit.Standin do
  @moduledoc false
  def load(folder) do
    {source, nif} = {Path.join(__DIR__, "standin.c"), Path.join(folder, "standin")}
    headers = Path.join(:code.root_dir(), "usr/include")

    {_, 0} =
      System.cmd("cc", ["-shared", "-fPIC", "-I", headers, "-o", nif <> ".so", source, "-ldl"])

    :ok = :erlang.load_nif(nif, 0)
  end

  def bytes_allocated, do: :erlang.nif_error(:not_loaded)
end

defmodule Frit.MemoryTest do
  use ExUnit.Case
  import Frit.Plans
  alias Frit.{Error, Memory, Native, Program}

  @mebibyte 1024 * 1024

  setup do: Memory.release("cpu")

  test "a large binary is read where it lies, and outlives its owner" do
    before = in_use()

    borrow = fn ->
      Memory.allocate("cpu", fn -> Native.to_device([floats(Enum.to_list(1..5000))], "cpu") end)
    end

    [buffer] = Task.await(Task.async(borrow))
    Memory.release("cpu")
    assert in_use() == before and read(buffer) == Enum.to_list(1..5000)
  end

  test "freeing is at once" do
    [buffer] = Program.run(compile(doubling(@mebibyte)), "cpu", [zeros(@mebibyte)])
    before = in_use()
    assert {Native.free(buffer), Native.free(buffer)} == {:ok, :already_deallocated}
    assert in_use() == before - 4 * @mebibyte
    assert_raise Error, ~r/deallocated/, fn -> read(buffer) end
  end

  test "results do not pile up, even those that have grown old" do
    {program, x} = {compile(doubling(@mebibyte)), zeros(@mebibyte)}

    for {kept, bound} <- [{1, 24}, {6, 120}] do
      {_, most} =
        Enum.reduce(1..200, {[], 0}, fn _, {recent, most} ->
          {Enum.take(Program.run(program, "cpu", [x]) ++ recent, kept), max(most, in_use())}
        end)

      assert most < bound * @mebibyte
      Memory.release("cpu")
    end
  end

  test "at the limit, the garbage of other processes makes way" do
    {program, x, owner} = {compile(doubling(@mebibyte)), zeros(@mebibyte), self()}
    on_exit(fn -> Native.set_memory_limit("cpu", 0) end)
    Error.unwrap!(Native.set_memory_limit("cpu", in_use() + 11 * @mebibyte))

    spawn_link(fn ->
      Native.run(program, [x]) && Native.run(program, [x]) && send(owner, :made) &&
        Process.sleep(:infinity)
    end)

    assert_receive :made, 10_000
    held = for _ <- 1..2, do: Program.run(program, "cpu", [x])
    assert %Error{status: :memory} = catch_error(Program.run(program, "cpu", [x]))
    assert length(held) == 2
  end

  @tag :cuda
  test "after training and a release, the driver holds nothing of the pool" do
    Frit.Standin.load(Mix.Project.build_path())
    descent = plan(20_000, &{:frit, "subtract", [&1, {:frit, "multiply", [&1, number(0.5)]}]})
    program = compile(descent, "cuda")

    train = fn ->
      start = floats(List.duplicate(1024, 20_000))

      weights =
        Enum.reduce(1..10, start, fn _, weights -> hd(Program.run(program, "cuda", [weights])) end)

      {hd(read(weights)), Frit.Standin.bytes_allocated(), Memory.stats("cuda").reserved}
    end

    {weight, held, reserved} = train.()
    assert weight == 1 and reserved >= 80_000
    Memory.release("cuda")
    assert %{in_use: 0, reserved: 0} = Memory.stats("cuda")
    assert Frit.Standin.bytes_allocated() == held - reserved
    assert elem(train.(), 0) == 1
  end
end
