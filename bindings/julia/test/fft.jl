"The transform along dimension 1 of a matrix, from its definition."
dft(x; sign = -1) = (n = size(x, 1); [cispi(2sign * j * k / n) for j in 0:(n - 1), k in 0:(n - 1)] * x)

@testset "transforms are the sums that define them" begin
    z, x = randn(ComplexF64, 10, 3), randn(Float32, 9, 4)
    whole = permutedims(dft(permutedims(dft(x))))
    @test Array(Frit.fft(z, 1)) ≈ dft(z)
    @test Array(Frit.bfft(z, 1)) ≈ dft(z; sign = 1) ≈ 10 * Array(Frit.ifft(z, 1))
    @test Array(Frit.fft([1, 2, 3, 4])) == [10, -2 + 2im, -2, -2 - 2im]
    half = Frit.compile(Frit.rfft)(x)
    @test eltype(half) == ComplexF32 && Array(half) ≈ whole[1:5, :]
    @test Array(Frit.rfft(x, (2, 1))) ≈ whole[:, 1:3]
    @test Array(Frit.irfft(half, 9)) ≈ x ≈ Array(Frit.brfft(half, 9)) / 36
    @test Array(Frit.irfft(Frit.rfft(x, 2), 4, 2)) ≈ x
    @test_throws DimensionMismatch Frit.irfft(half, 10)
    @test_throws ArgumentError Frit.fft(z, 3)
    energy(x) = sum(abs2, Frit.fft(x))
    @test Array(Frit.gradient(energy, Frit.to_device(x))[1]) ≈ 72x
end

@testset "frequencies and shifts" begin
    @test Frit.fftfreq(5, 10) == [0, 2, 4, -4, -2] && Frit.rfftfreq(4) == [0, 0.25, 0.5]
    x = reshape(1:20, 4, 5)
    @test Array(Frit.fftshift(x)) == circshift(x, (2, 2))
    @test Array(Frit.ifftshift(x, 2)) == circshift(x, (0, -2))
end
