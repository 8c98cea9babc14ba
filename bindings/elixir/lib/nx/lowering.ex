defmodule Frit.Lowering do
  @moduledoc false
  # Nx's ops as expressions of a plan, for the compiler and the backend alike. An operand is a tensor
  # whose data is an expression. The library's primitives neither promote nor broadcast, so that is
  # spelt out here, to the type and shape that Nx has given the result.

  alias Frit.Plan
  alias Nx.Tensor

  @types %{
    {:s, 8} => :int8,
    {:s, 16} => :int16,
    {:s, 32} => :int32,
    {:s, 64} => :int64,
    {:u, 8} => :uint8,
    {:u, 16} => :uint16,
    {:u, 32} => :uint32,
    {:u, 64} => :uint64,
    {:f, 16} => :float16,
    {:bf, 16} => :bfloat16,
    {:f, 32} => :float32,
    {:f, 64} => :float64,
    {:c, 64} => :complex64,
    {:c, 128} => :complex128
  }

  # StableHLO's names.
  @unary [
    exp: "exponential",
    expm1: "exponential_minus_one",
    log: "log",
    log1p: "log_plus_one",
    sigmoid: "logistic",
    cos: "cosine",
    sin: "sine",
    tan: "tan",
    cosh: "cosh",
    sinh: "sinh",
    tanh: "tanh",
    acos: "acos",
    asin: "asin",
    atan: "atan",
    acosh: "acosh",
    asinh: "asinh",
    atanh: "atanh",
    sqrt: "sqrt",
    rsqrt: "rsqrt",
    cbrt: "cbrt",
    erf: "erf",
    erfc: "erfc",
    erf_inv: "erf_inv",
    negate: "negate",
    sign: "sign",
    floor: "floor",
    ceil: "ceil",
    round: "round_nearest_afz",
    bitwise_not: "not",
    population_count: "popcnt",
    count_leading_zeros: "count_leading_zeros"
  ]
  @binary [
    add: "add",
    subtract: "subtract",
    multiply: "multiply",
    divide: "divide",
    pow: "power",
    atan2: "atan2",
    min: "minimum",
    max: "maximum",
    bitwise_and: "and",
    bitwise_or: "or",
    bitwise_xor: "xor",
    left_shift: "shift_left"
  ]
  # The array API's, for those whose result has another type than the operands.
  @parts [abs: "abs", real: "real", imag: "imag", is_nan: "isnan", is_infinity: "isinf"]
  @comparisons ~w(equal not_equal less less_equal greater greater_equal)a
  @logical [logical_and: "and", logical_or: "or", logical_xor: "xor"]
  @reductions [sum: "add", product: "multiply", reduce_max: "maximum", reduce_min: "minimum"]
  @windows [
    window_sum: "add",
    window_product: "multiply",
    window_max: "maximum",
    window_min: "minimum"
  ]

  @doc "The library's name for a type."
  @spec type(Nx.Type.t()) :: atom
  def type(type) do
    @types[type] ||
      raise ArgumentError,
            "Frit has no type #{inspect(type)}; it has integers of 8 to 64 bits, " <>
              "floats of 16 to 64, and complex numbers"
  end

  @spec type_and_shape(Tensor.t()) :: {atom, [non_neg_integer]}
  def type_and_shape(%Tensor{vectorized_axes: []} = tensor), do: {type(tensor.type), dims(tensor)}
  def type_and_shape(tensor), do: type_and_shape(Nx.devectorize(tensor))

  @spec dims(Tensor.t()) :: [non_neg_integer]
  def dims(%Tensor{shape: shape}) when tuple_size(shape) <= 8, do: Tuple.to_list(shape)

  def dims(%Tensor{shape: shape}),
    do: raise(ArgumentError, "Frit's tensors have at most 8 axes, unlike #{inspect(shape)}")

  @spec constant(Tensor.t(), number | Complex.t() | atom) :: Plan.expression()
  def constant(out, number), do: {:broadcast, scalar(out.type, number), dims(out), []}

  defp scalar(type, number) do
    tensor = Nx.BinaryBackend.constant(%Tensor{type: type, shape: {}, names: []}, number, [])
    {:constant, type(type), [], Nx.to_binary(tensor)}
  end

  @doc "Where it is not zero."
  @spec truth(Tensor.t()) :: Plan.expression()
  def truth(x), do: {:frit, "not_equal", [x.data, scalar(x.type, 0)]}

  @spec as(Tensor.t(), Nx.Type.t()) :: Plan.expression()
  def as(%Tensor{type: type} = x, type), do: x.data
  def as(x, type), do: {:convert, x.data, type(type)}

  @spec finished(Plan.expression(), Tensor.t()) :: Plan.expression()
  def finished(expression, out), do: {:reshape, {:convert, expression, type(out.type)}, dims(out)}

  @doc "Indices, which fail the call if they are negative. The library checks their other end."
  @spec indices(Tensor.t()) :: Plan.expression()
  def indices(x) do
    natural = {:frit, "greater_equal", [x.data, scalar(x.type, 0)]}
    {:checked, x.data, natural, true, "an index is negative"}
  end

  defp axes(x), do: Enum.to_list(0..(tuple_size(x.shape) - 1)//1)
  defp like(x, out), do: stretched(as(x, out.type), x, out)
  defp stretched(expression, %Tensor{shape: shape}, %Tensor{shape: shape}), do: expression

  defp stretched(expression, x, out),
    do: {:broadcast, expression, dims(out), Enum.take(axes(out), -tuple_size(x.shape))}

  defp combiner(name), do: Plan.binary_body(&{:xla, name, [&1, &2]})

  defp identity("add", type), do: scalar(type, 0)
  defp identity("multiply", type), do: scalar(type, 1)

  defp identity(name, {kind, _} = type) when kind in [:f, :bf],
    do: scalar(type, if(name == "maximum", do: :neg_infinity, else: :infinity))

  defp identity("maximum", type), do: {:constant, type(type), [], Nx.Type.min_binary(type)}
  defp identity("minimum", type), do: {:constant, type(type), [], Nx.Type.max_binary(type)}

  defp windows(sizes, options) do
    ones = Enum.map(options[:strides], fn _ -> 1 end)
    dilations = options[:window_dilations] || options[:kernel_dilation] || ones

    Enum.zip_with(
      [sizes, options[:strides], dilations, options[:input_dilation] || ones, options[:padding]],
      fn [size, stride, dilation, base, {low, high}] ->
        [size, stride, dilation, base, low, high]
      end
    )
  end

  @doc "The arguments are those of the op's callback in `Nx.Backend`. A function is a body."
  @spec lower(atom, Tensor.t(), list) :: Plan.expression()
  def lower(op, out, arguments)

  # Elementwise

  for {op, name} <- @unary ++ @binary do
    def lower(unquote(op), out, operands),
      do: {:xla, unquote(name), Enum.map(operands, &like(&1, out))}
  end

  for {op, name} <- @parts do
    def lower(unquote(op), out, [x]), do: finished({:frit, unquote(name), [x.data]}, out)
  end

  def lower(:conjugate, out, [x]), do: {:frit, "conj", [as(x, out.type)]}

  for {op, name} <- @logical do
    def lower(unquote(op), out, operands),
      do: finished({:xla, unquote(name), Enum.map(operands, &stretched(truth(&1), &1, out))}, out)
  end

  # Integers are compared exactly, whatever their signs.
  def lower(op, out, [a, b]) when op in @comparisons do
    type = Nx.Type.merge(a.type, b.type)
    operands = if Nx.Type.integer?(type), do: [a.data, b.data], else: [as(a, type), as(b, type)]
    finished({:frit, Atom.to_string(op), operands}, out)
  end

  def lower(op, out, [a, b]) when op in [:quotient, :remainder] do
    name = if op == :quotient, do: "divide", else: "remainder"
    result = {:xla, name, [like(a, out), like(b, out)]}

    if Nx.Type.integer?(out.type),
      do: {:checked, result, truth(b), false, "an integer is divided by zero"},
      else: result
  end

  def lower(:right_shift, %Tensor{type: {kind, _}} = out, [a, b]) do
    name = if kind == :s, do: "shift_right_arithmetic", else: "shift_right_logical"
    {:xla, name, [like(a, out), like(b, out)]}
  end

  def lower(:select, out, [condition, a, b]),
    do:
      {:xla, "select", [stretched(truth(condition), condition, out), like(a, out), like(b, out)]}

  def lower(:clip, out, [x, low, high]),
    do: {:xla, "clamp", Enum.map([low, x, high], &like(&1, out))}

  def lower(:as_type, out, [x]), do: as(x, out.type)
  def lower(:bitcast, out, [x]), do: {:bitcast, x.data, type(out.type)}

  # Making and arranging

  def lower(:constant, out, [number]), do: constant(out, number)

  def lower(:iota, out, [nil]), do: finished({:iota, :int64, [Tuple.product(out.shape)], 0}, out)
  def lower(:iota, out, [axis]), do: finished({:iota, :int64, dims(out), axis}, out)

  def lower(:eye, out, []) do
    [rows, columns] = for axis <- Enum.take(axes(out), -2), do: {:iota, :int64, dims(out), axis}
    finished({:frit, "equal", [rows, columns]}, out)
  end

  def lower(op, out, [x | _]) when op in [:reshape, :squeeze], do: {:reshape, x.data, dims(out)}
  def lower(:broadcast, out, [x, _, axes]), do: {:broadcast, x.data, dims(out), axes}
  def lower(:transpose, _, [x, axes]), do: {:transpose, x.data, axes}
  def lower(:reverse, _, [x, axes]), do: {:reverse, x.data, axes}

  def lower(:pad, out, [x, filler, widths]) do
    [low, high, interior] = for side <- 0..2, do: Enum.map(widths, &elem(&1, side))
    {:pad, as(x, out.type), as(filler, out.type), low, high, interior}
  end

  def lower(:concatenate, out, [pieces, axis]),
    do: {:concat, Enum.map(pieces, &as(&1, out.type)), axis}

  def lower(:stack, out, [pieces, axis]) do
    shape = List.replace_at(dims(out), axis, 1)
    {:concat, Enum.map(pieces, &{:reshape, as(&1, out.type), shape}), axis}
  end

  # Indexing. A slice is moved to lie inside its tensor, and any other index must.

  def lower(:slice, _, [x, starts, lengths, strides]) do
    if Enum.all?(starts, &is_integer/1) do
      starts =
        Enum.zip_with([starts, lengths, dims(x)], fn [at, n, all] ->
          at |> min(all - n) |> max(0)
        end)

      {:slice, x.data, starts, Enum.zip_with(starts, lengths, &+/2), strides}
    else
      part = {:dynamic_slice, x.data, Enum.map(starts, &start/1), lengths}
      {:slice, part, Enum.map(lengths, fn _ -> 0 end), lengths, strides}
    end
  end

  def lower(:put_slice, out, [x, starts, part]),
    do: {:put_slice, as(x, out.type), Enum.map(starts, &start/1), as(part, out.type)}

  def lower(:gather, out, [x, indices, options]) do
    order = options[:axes] ++ (axes(x) -- options[:axes])
    finished({:gather, {:transpose, x.data, order}, coordinates(indices)}, out)
  end

  def lower(op, out, [x, indices, updates, options]) when op in [:indexed_add, :indexed_put] do
    order = options[:axes] ++ (axes(x) -- options[:axes])
    back = order |> Enum.with_index() |> Enum.sort() |> Enum.map(&elem(&1, 1))
    target = {:transpose, as(x, out.type), order}

    {:transpose,
     {:scatter, target, coordinates(indices), as(updates, out.type), op == :indexed_add}, back}
  end

  # Products

  def lower(:dot, out, [a, a_summed, a_batch, b, b_summed, b_batch]),
    do:
      {:dot, as(a, out.type), as(b, out.type), a_batch, b_batch, a_summed, b_summed,
       type(out.type)}

  def lower(:conv, out, [x, kernel, options]) do
    [_, _ | spatial] = options[:kernel_permutation]

    {:convolution, as(x, out.type), as(kernel, out.type), options[:input_permutation],
     options[:kernel_permutation], options[:output_permutation],
     windows(Enum.map(spatial, &elem(kernel.shape, &1)), options), options[:feature_group_size],
     options[:batch_group_size], type(out.type)}
  end

  # Reductions

  for {op, name} <- @reductions do
    def lower(unquote(op), out, [x, options]) do
      start = %{out | data: identity(unquote(name), out.type)}
      lower(:reduce, out, [x, start, options, combiner(unquote(name))])
    end
  end

  def lower(op, out, [x, options]) when op in [:all, :any] do
    truths = %{x | type: out.type, data: {:convert, truth(x), type(out.type)}}
    lower(if(op == :all, do: :reduce_min, else: :reduce_max), out, [truths, options])
  end

  def lower(:reduce, out, [x, start, options, body]),
    do:
      finished(
        {:reduce, as(x, out.type), as(start, out.type), options[:axes] || axes(x), body},
        out
      )

  def lower(op, out, [x, options]) when op in [:argmax, :argmin] do
    axes = if options[:axis], do: [options[:axis]], else: axes(x)

    if options[:tie_break] == :high do
      last = scalar({:s, 64}, Enum.product(Enum.map(axes, &elem(x.shape, &1))) - 1)
      finished({:frit, "subtract", [last, {op, {:reverse, x.data, axes}, axes}]}, out)
    else
      finished({op, x.data, axes}, out)
    end
  end

  for {op, name} <- @windows do
    def lower(unquote(op), out, [x, sizes, options]) do
      start = %{out | data: identity(unquote(name), out.type)}
      lower(:window_reduce, out, [x, start, sizes, options, combiner(unquote(name))])
    end
  end

  def lower(:window_reduce, out, [x, start, sizes, options, body]),
    do:
      {:reduce_window, as(x, out.type), as(start, out.type),
       windows(Tuple.to_list(sizes), options), body}

  # Of equal elements, Nx chooses the last.
  def lower(op, out, [x, source, start, sizes, options])
      when op in [:window_scatter_max, :window_scatter_min] do
    keeps =
      Plan.binary_body(
        &{:frit, if(op == :window_scatter_max, do: "greater", else: "less"), [&1, &2]}
      )

    {:select_and_scatter, as(x, out.type), as(source, out.type), as(start, out.type),
     windows(Tuple.to_list(sizes), options), keeps, combiner("add")}
  end

  # Routines

  def lower(op, out, [x, options]) when op in [:sort, :argsort],
    do: finished({op, x.data, options[:axis], options[:direction] == :desc}, out)

  def lower(op, out, [x, options]) when op in [:fft, :ifft],
    do: {op, as(x, out.type), [options[:length]], [options[:axis]]}

  # x a = b is a' x' = b'.
  def lower(:triangular_solve, out, [a, b, options]) do
    matrix = as(a, out.type)
    matrix = if options[:transform_a] == :conjugate, do: {:frit, "conj", [matrix]}, else: matrix
    transposes? = options[:transform_a] == :transpose == options[:left_side]
    solve = &{:triangular_solve, matrix, &1, transposes?, options[:lower]}

    cond do
      tuple_size(b.shape) < tuple_size(a.shape) -> finished(solve.(columns(b, out)), out)
      options[:left_side] -> solve.(as(b, out.type))
      true -> transposed(solve.(transposed(as(b, out.type), b)), b)
    end
  end

  @doc "Vectors as matrices of one column."
  @spec columns(Tensor.t(), Tensor.t()) :: Plan.expression()
  def columns(x, out), do: {:reshape, as(x, out.type), dims(x) ++ [1]}

  defp transposed(expression, like) do
    {batch, [rows, columns]} = Enum.split(axes(like), -2)
    {:transpose, expression, batch ++ [columns, rows]}
  end

  defp start(position) when is_integer(position), do: scalar({:s, 64}, position)
  defp start(position), do: as(position, {:s, 64})

  # An array for each entry along the last axis.
  defp coordinates(x) do
    {shape, [count]} = Enum.split(dims(x), -1)

    for entry <- 0..(count - 1) do
      starts = Enum.map(shape, fn _ -> 0 end) ++ [entry]

      {:reshape,
       {:slice, indices(x), starts, shape ++ [entry + 1], Enum.map(starts, fn _ -> 1 end)}, shape}
    end
  end
end
