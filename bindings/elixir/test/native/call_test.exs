defmodule Frit.CallTest do
  use ExUnit.Case
  import Frit.Plans
  alias Frit.{Error, Native, Program}

  # The tracer is told of a dirty scheduler as number 0.
  defp goes_dirty?(fun) do
    task = Task.async(fn -> receive(do: (:go -> fun.())) end)
    :erlang.trace(task.pid, true, [:running, :scheduler_id])
    send(task.pid, :go)
    Task.await(task)
    delivered = :erlang.trace_delivered(:all)
    assert_receive {:trace_delivered, _, ^delivered}, 10_000
    pid = task.pid
    Enum.any?(elem(Process.info(self(), :messages), 1), &match?({:trace, ^pid, :in, _, 0}, &1))
  end

  test "only what may be long goes to a dirty scheduler" do
    {brief, x, large} = {compile(doubling(2)), floats([1, 2]), zeros(1_000_000)}
    assert goes_dirty?(fn -> compile(doubling(3)) end)
    assert goes_dirty?(fn -> Native.run(brief, [x]) end)
    await(fn -> not goes_dirty?(fn -> Native.run(brief, [x]) end) end)
    await(fn -> not goes_dirty?(fn -> Native.evaluate(doubling(2), [x], "cpu", 1, false) end) end)

    endless = compile(counting())

    for _ <- 1..2 do
      assert goes_dirty?(fn -> Native.run(endless, [floats([-1])]) end)
      assert goes_dirty?(fn -> Native.evaluate(doubling(1_000_000), [large], "cpu", 1, false) end)
      assert goes_dirty?(fn -> Native.read(large) end)
    end
  end

  test "a call ends with its process" do
    {endless, before} = {compile(counting()), in_use()}

    callers =
      for _ <- 1..:erlang.system_info(:dirty_cpu_schedulers),
          do: spawn(fn -> Native.run(endless, [floats([0])]) end)

    await(fn -> in_use() > before end)
    Process.sleep(20)
    Enum.each(callers, &Process.exit(&1, :kill))
    # This needs a dirty scheduler, all of which they had.
    assert read(hd(Program.run(endless, "cpu", [floats([-3])]))) == [-3]
  end

  test "many processes share a program and a buffer, which one of them frees" do
    {program, {[shared], _}} =
      {compile(doubling(2)), Error.unwrap!(Native.to_device([floats([1, 2])], "cpu"))}

    answers =
      Task.async_stream(
        1..2000,
        fn i ->
          if i == 1000, do: Native.free(shared)
          with {:ok, {[result], _}} <- Native.run(program, [shared]), do: read(result)
        end,
        max_concurrency: 50
      )

    assert Enum.sort(Enum.uniq(for {:ok, answer} <- answers, do: answer)) == [
             {:error, 1, "the tensor has been deallocated"},
             [2, 4]
           ]
  end

  test "a key is compiled once, even if its first compile fails or dies" do
    {name, owner} = {{Model, :once}, self()}
    cached = &Program.cached(name, &1, "cpu", &2)
    assert_raise RuntimeError, fn -> cached.(:a, fn -> raise "no" end) end

    stuck =
      spawn(fn -> cached.(:a, fn -> send(owner, :tracing) && Process.sleep(:infinity) end) end)

    assert_receive :tracing, 10_000

    tasks =
      for _ <- 1..8, do: Task.async(fn -> cached.(:a, fn -> {doubling(2), :described} end) end)

    Process.exit(stuck, :kill)
    assert [{_, :described}] = Enum.uniq(Task.await_many(tasks, 30_000))
    assert Program.stats(name).compiles == 1

    log =
      ExUnit.CaptureLog.capture_log(fn ->
        for key <- 1..8, do: cached.(key, fn -> {doubling(2), nil} end)
      end)

    assert log =~ "Model.once has been compiled 7 times"
  end

  describe "callbacks" do
    test "run in the caller, in order, and give values" do
      asking = plan(2, &{:callback, 3, [{:xla, "negate", [&1]}], [{:float32, [2]}]})
      answer = fn 3, [<<a::32, b::32>>] -> [<<b::32, a::32>>] end
      assert read(hd(Program.run(compile(asking), "cpu", [floats([1, 2])], answer))) == [-2, -1]

      assert_raise Error, fn ->
        Program.run(compile(asking), "cpu", [floats([1, 2])], fn _, _ -> [<<0>>] end)
      end

      assert_raise Error, ~r/cannot run here/, fn ->
        Program.run(compile(asking), "cpu", [floats([1, 2])])
      end
    end

    test "that throw, or whose process dies, end the call" do
      {telling, owner} = {compile(counting([{[], {:callback, 0, [0], []}}])), self()}

      answer = fn 0, [<<step::float-32-native>>] ->
        send(owner, step)
        if step == 2, do: throw(:enough), else: []
      end

      Frit.Memory.release("cpu")
      before = in_use()
      assert catch_throw(Program.run(telling, "cpu", [floats([0])], answer)) == :enough
      assert Process.info(self(), :messages) == {:messages, [0.0, 1.0, 2.0]}

      stuck =
        spawn(fn ->
          Program.run(telling, "cpu", [floats([0])], fn _, _ ->
            send(owner, :asked) && Process.sleep(:infinity)
          end)
        end)

      assert_receive :asked, 10_000
      assert in_use() > before
      Process.exit(stuck, :kill)
      await(fn -> in_use() <= before end)
    end
  end
end
