defmodule Frit.OpsTest do
  use ExUnit.Case, async: true
  import Frit.Compare

  @fractions Nx.tensor([[0.1, 0.5, 0.9], [0.25, 0.0, 0.75]])
  @signed Nx.tensor([[-2.5, -0.5, 0.0], [0.5, 1.5, 7.0]])
  @special Nx.tensor([:nan, :infinity, :neg_infinity, 0.0, 2.0])
  @integers Nx.tensor([[-7, 0, 5], [100, -128, 3]])
  @complex Nx.complex(Nx.tensor([0.5, -1.5]), Nx.tensor([2.0, -0.25]))

  for op <-
        ~w(exp expm1 log1p sigmoid cos sin tan cosh sinh tanh acos asin atan asinh atanh sqrt cbrt erf erfc erf_inv)a do
    test "#{op}" do
      fun = Function.capture(Nx, unquote(op), 1)
      assert_agrees(fun, [@fractions])
      assert_agrees(fun, [Nx.as_type(@fractions, :f64)])
      assert_agrees(fun, [Nx.as_type(@fractions, :bf16)], 1.0e-2)
      assert_agrees(fun, [Nx.tensor([0])])
    end
  end

  test "other functions of one tensor" do
    assert_agrees(&{Nx.log(&1), Nx.rsqrt(&1), Nx.acosh(&1), Nx.logsumexp(&1)}, [
      Nx.tensor([1.0, 2.5, 9.0])
    ])

    for x <- [@signed, @integers] do
      assert_agrees(
        &{Nx.negate(&1), Nx.sign(&1), Nx.abs(&1), Nx.floor(&1), Nx.ceil(&1), Nx.round(&1)},
        [x]
      )

      assert_agrees(&{Nx.real(&1), Nx.imag(&1), Nx.conjugate(&1), Nx.logical_not(&1)}, [x])
    end

    for x <- [@special, @integers, @complex],
        do: assert_agrees(&{Nx.is_nan(&1), Nx.is_infinity(&1)}, [x])

    assert_agrees(
      &{Nx.abs(&1), Nx.phase(&1), Nx.exp(&1), Nx.sqrt(&1), Nx.sigmoid(&1), Nx.conjugate(&1)},
      [@complex]
    )

    for type <- [:s8, :u16, :s32, :u64] do
      bits = &{Nx.bitwise_not(&1), Nx.population_count(&1), Nx.count_leading_zeros(&1)}
      assert_agrees(bits, [Nx.as_type(@integers, type)])
    end
  end

  for op <-
        ~w(add subtract multiply divide pow remainder atan2 min max equal not_equal less less_equal greater
               greater_equal logical_and logical_or logical_xor)a do
    test "#{op}, broadcast and promoted" do
      fun = Function.capture(Nx, unquote(op), 2)
      divisors = Nx.tensor([[3], [2]], type: :u8)

      for x <- [@signed, @integers, Nx.as_type(@signed, :f64), Nx.tensor(3)],
          do: assert_agrees(fun, [x, divisors])

      assert_agrees(fun, [@fractions, Nx.tensor([0.5, 2.0, 0.75], type: :f16)])
    end
  end

  test "integer division, bits and exact comparisons" do
    assert_agrees(
      &{Nx.quotient(&1, &2), Nx.bitwise_and(&1, &2), Nx.bitwise_or(&1, &2),
       Nx.bitwise_xor(&1, &2)},
      [@integers, Nx.tensor([2, -3, 4])]
    )

    for type <- [:s8, :u8, :s64] do
      assert_agrees(&{Nx.left_shift(&1, &2), Nx.right_shift(&1, &2)}, [
        Nx.as_type(@integers, type),
        Nx.tensor([1, 3, 9], type: type)
      ])
    end

    assert_agrees(&Nx.less/2, [
      Nx.tensor([-1, 5], type: :s64),
      Nx.tensor([2 ** 63 + 1, 2], type: :u64)
    ])

    assert_agrees(&{Nx.max(&1, 1), Nx.min(&1, 1), Nx.equal(&1, &1), Nx.select(&1, 1, 2.5)}, [
      @special
    ])

    assert_agrees(&{Nx.multiply(&1, &1), Nx.divide(2, &1), Nx.pow(&1, 2)}, [@complex])
  end

  test "types" do
    assert_agrees(
      &{Nx.as_type(&1, :s16), Nx.as_type(&1, :c128), Nx.bitcast(&1, :u32), Nx.clip(&1, -1, 1.25)},
      [@signed]
    )

    assert_agrees(&{Nx.as_type(&1, :u8), Nx.as_type(&1, :f16), Nx.clip(&1, 0, 10)}, [@integers])
    assert_agrees(&Nx.as_type(&1, :s32), [@special])
  end

  test "making and arranging" do
    x = random({2, 3, 4})

    assert_agrees(
      &Nx.add(
        &1,
        Nx.iota({2, 3, 4}) |> Nx.add(Nx.iota({3, 4}, axis: 0)) |> Nx.add(Nx.eye({2, 3, 4}))
      ),
      [x]
    )

    assert_agrees(
      &{Nx.transpose(&1, axes: [2, 0, 1]), Nx.reverse(&1, axes: [0, 2]), Nx.tile(&1, [2, 1, 2])},
      [x]
    )

    assert_agrees(
      &{Nx.squeeze(Nx.reshape(&1, {1, 24, 1})), Nx.broadcast(&1, {2, 5, 3, 4}, axes: [0, 2, 3])},
      [x]
    )

    assert_agrees(&Nx.pad(&1, 7, [{1, 0, 0}, {-1, 2, 1}, {0, -1, 2}]), [x])

    assert_agrees(&{Nx.concatenate([&1, &2, &1, &2, &1], axis: 1), Nx.stack([&1, &2], axis: 2)}, [
      @signed,
      @integers
    ])
  end

  test "indexing" do
    {x, at} = {random({4, 5, 3}), Nx.tensor([[3, 0], [1, 2], [3, 0]])}
    assert_agrees(&{Nx.slice(&1, [1, 9, 0], [3, 4, 3], strides: [2, 3, 1]), &1[[.., 2]]}, [x])

    assert_agrees(
      &{Nx.slice(&1, [&2, 1, &2], [2, 4, 2], strides: [1, 2, 1]),
       Nx.put_slice(&1, [&2, 0, -1], Nx.iota({2, 2, 2}))},
      [x, Nx.tensor(3, type: :u8)]
    )

    assert_agrees(
      &{Nx.take(&1, &2, axis: 1), Nx.gather(&1, &2), Nx.gather(&1, &2, axes: [1, 2])},
      [x, at]
    )

    assert_agrees(&Nx.take_along_axis(&1, &2, axis: 1), [random({3, 4}), at])

    assert_agrees(
      &{Nx.indexed_add(&1, &2, &3, axes: [0, 2]),
       Nx.indexed_put(&1, &2[0..1], &3[0..1], axes: [0, 2])},
      [x, at, random({3, 5})]
    )
  end

  test "what the evaluator refuses is an error" do
    for run <- [
          &Nx.Defn.jit_apply(&1, [&2], compiler: Frit),
          & &1.(Nx.backend_copy(&2, Frit.Backend))
        ] do
      for index <- [-1, 3],
          do:
            assert_raise(Frit.Error, ~r/index/, fn ->
              run.(&Nx.take(Nx.iota({3}), &1), Nx.tensor([index]))
            end)

      assert_raise Frit.Error, ~r/divided by zero/, fn ->
        run.(&Nx.quotient(5, &1), Nx.tensor([1, 0]))
      end

      assert_raise ArgumentError, ~r/no type {:f, 8}/, fn ->
        run.(&Nx.as_type(&1, {:f, 8}), Nx.tensor(1.0))
      end

      assert_raise ArgumentError, ~r/at most 8 axes/, fn ->
        run.(&Nx.reshape(&1, Tuple.duplicate(1, 9)), Nx.tensor([1]))
      end
    end
  end

  test "products" do
    assert_agrees(&{Nx.dot(&1, [2], [0], &2, [1], [0]), Nx.dot(&1, [0, 2], &2, [0, 1])}, [
      random({2, 3, 4}),
      random({2, 4, 5})
    ])

    assert_agrees(&{Nx.dot(&1, Nx.transpose(&2)), Nx.dot(&1[0], &1[1]), Nx.outer(&1, &2)}, [
      @integers,
      @signed
    ])
  end

  for options <- [
        [],
        [strides: [2, 1], padding: [{1, 2}, {0, -1}], kernel_dilation: [1, 2]],
        [input_dilation: [2, 1], padding: :same],
        [feature_group_size: 2],
        [batch_group_size: 2],
        [
          input_permutation: [0, 3, 1, 2],
          kernel_permutation: [3, 2, 0, 1],
          output_permutation: [0, 3, 1, 2]
        ]
      ] do
    test "conv with #{inspect(options)}, and its gradient" do
      options = unquote(options)
      channels = div(4, options[:feature_group_size] || 1)

      {x, kernel} =
        if options[:input_permutation],
          do: {{2, 6, 5, 4}, {3, 2, 4, 6}},
          else: {{2, 4, 6, 5}, {6, channels, 3, 2}}

      arguments = [random(x), random(kernel)]
      assert_agrees(&Nx.conv(&1, &2, options), arguments, 1.0e-4)
      loss = fn {x, kernel} -> Nx.sum(Nx.sin(Nx.conv(x, kernel, options))) end

      unless options[:batch_group_size],
        do: assert_compiles(&Nx.Defn.grad({&1, &2}, loss), arguments, 1.0e-3)
    end
  end

  test "reductions" do
    for x <- [random({3, 4, 2}), Nx.as_type(Nx.iota({3, 4, 2}) |> Nx.remainder(3), :u8)],
        options <- [[], [axes: [0, 2], keep_axes: true]] do
      assert_agrees(
        fn x ->
          List.to_tuple(
            for op <- ~w(sum product reduce_max reduce_min all any mean)a,
                do: apply(Nx, op, [x, options])
          )
        end,
        [x]
      )

      assert_agrees(
        &Nx.reduce(&1, 1, options, fn a, b -> a |> Nx.abs() |> Nx.max(Nx.abs(b)) end),
        [x]
      )
    end

    for options <- [
          [],
          [axis: 1, tie_break: :high],
          [tie_break: :high, type: :u8],
          [axis: 0, keep_axis: true]
        ] do
      assert_agrees(&{Nx.argmax(&1, options), Nx.argmin(&1, options)}, [
        Nx.tensor([[1, 3, 3, 1], [0, 3, 2, 0]])
      ])
    end

    for options <- [[axis: 1], [reverse: true]], x <- [@signed, @integers] do
      assert_agrees(
        fn x ->
          List.to_tuple(
            for op <- ~w(sum product min max), do: apply(Nx, :"cumulative_#{op}", [x, options])
          )
        end,
        [x]
      )
    end
  end

  test "windows" do
    x = random({5, 6})

    for options <- [[], [strides: [2, 1], padding: [{1, 0}, {2, 1}], window_dilations: [1, 2]]] do
      assert_agrees(
        fn x ->
          List.to_tuple(
            for op <- ~w(sum product min max),
                do: apply(Nx, :"window_#{op}", [x, {2, 3}, options])
          )
        end,
        [x]
      )

      assert_agrees(
        &Nx.window_reduce(&1, 0, {2, 3}, options, fn a, b -> Nx.max(Nx.abs(a), Nx.abs(b)) end),
        [x]
      )
    end

    scatter =
      &{Nx.window_scatter_max(&1, &2, 0, {2, 3}, strides: [2, 2]),
       Nx.window_scatter_min(&1, &2, 0, {2, 3}, strides: [2, 2])}

    for x <- [x, Nx.round(x)], do: assert_agrees(scatter, [x, random({2, 2})])
  end

  test "order" do
    x = Nx.tensor([[3, 1, 3, 0], [2, 2, -1, 5]])

    for options <- [[axis: 1], [axis: 1, direction: :desc], [axis: 0]] do
      assert_agrees(&{Nx.sort(&1, options), Nx.argsort(&1, [stable: true] ++ options)}, [x])
    end

    assert_agrees(&{Nx.sort(&1), Nx.sort(&1, direction: :desc)}, [@special])
    assert_agrees(&{Nx.top_k(&1, k: 2), Nx.median(&1)}, [x])
  end

  test "Fourier transforms" do
    x = random({3, 6})

    assert_agrees(
      &{Nx.fft(&1), Nx.ifft(&1, length: 5, axis: 0), Nx.fft2(&1), Nx.ifft2(&1, lengths: [4, 3])},
      [x],
      1.0e-4
    )

    assert_agrees(&{Nx.rfft(&1), Nx.irfft(Nx.rfft(&1, length: 7), length: 7)}, [x], 1.0e-4)
  end

  describe "linear algebra" do
    setup do
      a = random({2, 4, 4}, :f64)
      %{a: a, definite: a |> Nx.dot([2], [0], a, [2], [0]) |> Nx.add(Nx.eye(4))}
    end

    test "systems", %{definite: a} do
      assert_agrees(&{Nx.LinAlg.cholesky(&1), Nx.LinAlg.determinant(&1), Nx.LinAlg.invert(&1)}, [
        a
      ])

      for b <- [{2, 4}, {2, 4, 3}], do: assert_agrees(&Nx.LinAlg.solve/2, [a, random(b)])

      for lower <- [true, false],
          left <- [true, false],
          transform <- [:none, :transpose],
          b <- [{4}, {4, 4}] do
        triangle = if lower, do: Nx.tril(a[0]), else: Nx.triu(a[0])
        options = [lower: lower, left_side: left, transform_a: transform]
        assert_agrees(&Nx.LinAlg.triangular_solve(&1, &2, options), [triangle, random(b)])
      end
    end

    # Factors may have other signs than Nx's, so their products are compared.
    defp times(a, b), do: Nx.dot(a, [2], [0], b, [1], [0])

    test "factors", %{a: a, definite: definite} do
      assert_agrees(
        fn a ->
          {q, r} = Nx.LinAlg.qr(a)
          {times(q, r), Nx.abs(r)}
        end,
        [a[[.., .., 0..2]]],
        1.0e-4
      )

      assert_agrees(
        fn a ->
          {p, l, u} = Nx.LinAlg.lu(a)
          {p |> times(l) |> times(u), Nx.triu(l), Nx.tril(u, k: -1)}
        end,
        [a]
      )

      assert_agrees(
        fn a ->
          {values, vectors} = Nx.LinAlg.eigh(a, eps: 1.0e-10)
          {values, Nx.abs(vectors)}
        end,
        [Nx.subtract(definite, Nx.multiply(Nx.eye(4), 5))],
        1.0e-3
      )

      {u, s, vt} = Nx.Defn.jit_apply(&Nx.LinAlg.svd/1, [a], compiler: Frit) |> host()
      assert_close(times(Nx.multiply(u, Nx.new_axis(s, 1)), vt), a)
      assert_close(s, Nx.sort(s, axis: 1, direction: :desc))
    end

    test "a gradient through factors has the signs of their values", %{a: a} do
      loss = fn a ->
        {q, r} = Nx.LinAlg.qr(a)
        Nx.sum(Nx.sin(Nx.dot(q, r)))
      end

      assert_close(
        Nx.Defn.jit_apply(&Nx.Defn.grad(&1, loss), [a[0]], compiler: Frit),
        Nx.cos(a[0]),
        1.0e-4
      )
    end
  end

  test "random numbers are the evaluator's" do
    draws = fn key ->
      {normal, key} = Nx.Random.normal(key, shape: {3, 2})
      {integers, key} = Nx.Random.randint(key, 0, 100, shape: {5})
      {normal, integers, Nx.Random.shuffle(key, Nx.iota({9}))}
    end

    assert_agrees(draws, [Nx.Random.key(7)], 1.0e-4)
  end
end
