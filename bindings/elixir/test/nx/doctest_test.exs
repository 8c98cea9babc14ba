defmodule Frit.DoctestTest do
  # Nx's own examples, with frit as the backend. They compare printed digits.
  use ExUnit.Case, async: true

  setup do
    Nx.default_backend(Frit.Backend)
    :ok
  end

  # Some example of each differs in its last digit, as do some random floats. OpsTest compares these within a tolerance.
  @last_digit [acosh: 1, asin: 1, atan: 1, atan2: 2, atanh: 1, erf: 1, erfc: 1, expm1: 1] ++
                [logsumexp: 2, tan: 1, tanh: 1]
  # Nx's own values have only float32's precision.
  @coarse [erf_inv: 1]
  # Some examples have floats of 8 bits, or integers of 2.
  @types [bit_size: 1, tensor: 2]

  doctest Nx, except: @last_digit ++ @coarse ++ @types
  doctest Nx.Random, except: [gumbel: 2, multivariate_normal: 4, normal: 4]
end
