ExUnit.start(exclude: if(System.get_env("FRIT_TEST_STANDIN"), do: [], else: [:cuda]))

defmodule Frit.Compare do
  @moduledoc false
  import ExUnit.Assertions
  alias Nx.Defn.Composite

  def host(container), do: Composite.traverse(container, &Nx.backend_copy(&1, Nx.BinaryBackend))

  def assert_close(actual, expected, tolerance \\ 1.0e-5) do
    [actual, expected] =
      for container <- [actual, expected], do: Composite.flatten_list([host(container)])

    assert length(actual) == length(expected)

    for {a, e} <- Enum.zip(actual, expected) do
      assert Nx.to_template(a) == Nx.to_template(e)
      {a, e} = {Nx.devectorize(a), Nx.devectorize(e)}

      close? =
        if Nx.Type.integer?(e.type),
          do: Nx.to_binary(a) == Nx.to_binary(e),
          else:
            Nx.to_number(Nx.all_close(a, e, rtol: tolerance, atol: tolerance, equal_nan: true)) ==
              1

      assert close?, "expected #{inspect(e)}\nbut got #{inspect(a)}"
    end
  end

  @doc "The function gives what Nx's evaluator does, when it is compiled."
  def assert_compiles(fun, arguments, tolerance \\ 1.0e-5) do
    expected = Nx.Defn.jit_apply(fun, arguments, compiler: Nx.Defn.Evaluator)
    assert_close(Nx.Defn.jit_apply(fun, arguments, compiler: Frit), expected, tolerance)
    expected
  end

  @doc "And when it runs an op at a time."
  def assert_agrees(fun, arguments, tolerance \\ 1.0e-5) do
    expected = assert_compiles(fun, arguments, tolerance)
    moved = Enum.map(arguments, &Nx.backend_copy(&1, Frit.Backend))

    assert_close(
      Nx.with_default_backend(Frit.Backend, fn -> apply(fun, moved) end),
      expected,
      tolerance
    )
  end

  def random(shape, type \\ :f32) do
    count = Tuple.product(shape)
    Nx.reshape(Nx.tensor(for(_ <- 1..count, do: :rand.normal()), type: type), shape)
  end
end
