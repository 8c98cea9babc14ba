defmodule Frit.Blocks do
  @moduledoc false
  # The blocks that frit has routines for. Any other runs as Nx wrote it.

  import Frit.Lowering, only: [as: 2, columns: 2, dims: 1, finished: 2, indices: 1, type: 1]
  alias Frit.Plan
  alias Nx.Block
  alias Nx.Block.LinAlg

  @running %{
    Block.CumulativeSum => :cumulative_sum,
    Block.CumulativeProduct => :cumulative_product,
    Block.CumulativeMax => :cumulative_max,
    Block.CumulativeMin => :cumulative_min
  }
  @transforms %{Block.FFT2 => :fft, Block.IFFT2 => :ifft}
  @unique Map.keys(@running) ++
            Map.keys(@transforms) ++
            [Block.Take, Block.TakeAlongAxis, Block.TopK, Block.RFFT, Block.IRFFT] ++
            [LinAlg.Cholesky, LinAlg.Solve, LinAlg.Determinant]
  @up_to_signs [LinAlg.QR, LinAlg.Eigh, LinAlg.SVD, LinAlg.LU]

  @doc """
  Nx takes a block's gradient through its own code. Factors that are not unique must then come from
  that code too, or they would not be the ones that the gradient is of.
  """
  @spec native?(struct, differentiated? :: boolean) :: boolean
  def native?(%module{}, differentiated?),
    do: module in @unique or (module in @up_to_signs and not differentiated?)

  @doc "An expression with a result like each of `outs`."
  @spec lower(struct, [Nx.Tensor.t()], [Nx.Tensor.t()]) :: Plan.expression()
  def lower(%module{axis: axis, reverse: reverse?}, [out], [x])
      when is_map_key(@running, module) do
    turned = if reverse?, do: [axis], else: []
    finished({:reverse, {@running[module], {:reverse, x.data, turned}, axis}, turned}, out)
  end

  def lower(%Block.Take{axis: axis}, [_], [x, at]), do: {:take, x.data, indices(at), axis}

  def lower(%Block.TakeAlongAxis{axis: axis}, [_], [x, at]),
    do: {:take_along_axis, x.data, indices(at), axis}

  def lower(%Block.TopK{k: k}, outs, [x]), do: several({:top_k, x.data, k}, 2, outs, & &1)

  def lower(%module{} = block, [out], [x]) when is_map_key(@transforms, module),
    do: {@transforms[module], as(x, out.type), block.lengths, block.axes}

  def lower(%Block.RFFT{length: n, axis: axis}, [out], [x]),
    do: finished({:rfft, as(x, Nx.Type.to_real(out.type)), [n], [axis]}, out)

  def lower(%Block.IRFFT{length: n, axis: axis}, [out], [x]),
    do: finished({:irfft, as(x, Nx.Type.to_complex(out.type)), [n], [axis]}, out)

  def lower(%LinAlg.Cholesky{}, [out], [x]), do: {:cholesky, as(x, out.type)}
  def lower(%LinAlg.Determinant{}, [out], [x]), do: finished({:determinant, floats(x)}, out)

  def lower(%LinAlg.Solve{}, [out], [a, b]) do
    right =
      if tuple_size(b.shape) < tuple_size(a.shape), do: columns(b, out), else: as(b, out.type)

    finished({:solve, as(a, out.type), right}, out)
  end

  def lower(%LinAlg.QR{mode: mode}, outs, [x]),
    do: several({:qr, floats(x), mode == :complete}, 2, outs, & &1)

  def lower(%LinAlg.SVD{full_matrices?: full?}, outs, [x]),
    do: several({:svd, floats(x), full?}, 3, outs, & &1)

  # Nx has the greatest magnitude first.
  def lower(%LinAlg.Eigh{}, outs, [x]) do
    several({:eigh, floats(x)}, 2, outs, fn [values, vectors] ->
      order = {:argsort, {:frit, "abs", [values]}, -1, true}

      [
        {:take_along_axis, values, order, -1},
        {:take_along_axis, vectors, by_column(order, x), -1}
      ]
    end)
  end

  def lower(%LinAlg.LU{}, outs, [x]) do
    [row, column] = for back <- [2, 1], do: {:iota, :int64, dims(x), tuple_size(x.shape) - back}
    below = {:frit, "greater", [row, column]}
    to_float = &{:convert, &1, type(Nx.Type.to_floating(x.type))}

    several({:lu, floats(x)}, 2, outs, fn [both, rows] ->
      [
        {:frit, "equal", [row, by_column(rows, x)]},
        {:xla, "select", [below, both, to_float.({:frit, "equal", [row, column]})]},
        {:xla, "select", [below, Frit.Lowering.constant(List.last(outs), 0), both]}
      ]
    end)
  end

  defp floats(x), do: as(x, Nx.Type.to_floating(x.type))

  # A vector for each matrix, as every row of it.
  defp by_column(vectors, matrices) do
    rank = tuple_size(matrices.shape)
    {:broadcast, vectors, dims(matrices), Enum.to_list(0..(rank - 3)//1) ++ [rank - 1]}
  end

  defp several(expression, count, outs, fun),
    do:
      Plan.let(
        expression,
        count,
        &Enum.zip_with(fun.(&1), outs, fn e, out -> finished(e, out) end)
      )
end
