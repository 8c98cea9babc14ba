# Is sent SIGINT once it has printed a line.

using Frit, Test

Base.exit_on_sigint(false) # as in the REPL
spin! = Frit.compile((x, limit) -> x .= Frit.while_loop(<(limit), y -> sin(y), x[1]))
x = Frit.to_device([0.5])
spin!(x, 0.0)
@test try
    println("spinning")
    spin!(x, 2.0)
catch error
    error isa InterruptException
end
@test spin!(x, 0.0) == [0.5]
