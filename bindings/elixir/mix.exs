defmodule Mix.Tasks.Compile.Frit do
  @moduledoc """
  Builds the NIF, and puts the C library beside it. That is the file that `FRIT_LIBRARY` names, or
  else one built from the checkout that this project is in, or else the one that pkg-config knows.
  """
  use Mix.Task.Compiler

  @checkout Path.expand("../..", __DIR__)

  @impl true
  def run(_arguments) do
    {library, headers} = library()
    priv = Path.join(Mix.Project.app_path(), "priv")
    {nif, copy} = {Path.join(priv, "frit_nif.so"), Path.join(priv, "libfrit.so.0")}
    sources = Path.wildcard(Path.join(__DIR__, "c_src/*"))

    if Mix.Utils.stale?([library | sources], [nif, copy]) do
      # A VM that is running may have the old files mapped.
      File.rm_rf!(priv)
      File.mkdir_p!(priv)
      File.cp!(library, copy)
      erlang = Path.join(:code.root_dir(), "erts-#{:erlang.system_info(:version)}/include")

      command!(
        System.get_env("CC", "cc"),
        ~w(-std=c11 -D_GNU_SOURCE -O2 -Wall -Wextra -Wno-missing-field-initializers) ++
          ~w(-shared -fPIC -fvisibility=hidden -pthread -Wl,-rpath,$ORIGIN) ++
          OptionParser.split(System.get_env("CFLAGS", "")) ++
          ["-isystem", erlang, "-I", headers, "-o", nif] ++
          Enum.filter(sources, &(Path.extname(&1) == ".c")) ++ [copy]
      )

      {:ok, []}
    else
      {:noop, []}
    end
  end

  defp library do
    has_source? = File.exists?(Path.join(@checkout, "include/frit/frit.h"))
    headers = if has_source?, do: Path.join(@checkout, "include"), else: installed("includedir")

    cond do
      path = System.get_env("FRIT_LIBRARY") -> {existing!(path), headers}
      has_source? -> {built(), headers}
      true -> {existing!(Path.join(installed("libdir"), "libfrit.so.0")), headers}
    end
  end

  defp built do
    folder = Path.join(Mix.Project.app_path(), "cmake")

    unless File.exists?(Path.join(folder, "libfrit.so")) do
      Mix.shell().info("Building frit's C library, which takes a few minutes on two cores")
      command!("cmake", ["-S", @checkout, "-B", folder])
    end

    jobs = Integer.to_string(System.schedulers_online())
    command!("cmake", ["--build", folder, "--target", "frit", "--parallel", jobs])
    Path.join(folder, "libfrit.so")
  end

  defp installed(variable),
    do: String.trim(command!("pkg-config", ["--variable=#{variable}", "frit"]))

  defp existing!(path),
    do: if(File.exists?(path), do: path, else: Mix.raise("frit's library is not at #{path}"))

  defp command!(program, arguments) do
    System.find_executable(program) || Mix.raise("building frit needs #{program} on PATH")

    case System.cmd(program, arguments, stderr_to_stdout: true) do
      {output, 0} -> output
      {output, _} -> Mix.raise("#{program} failed while building frit:\n#{output}")
    end
  end
end

defmodule Frit.MixProject do
  use Mix.Project

  # The environment :native leaves out all that needs Nx, and so has no dependencies.
  def project do
    native? = Mix.env() == :native

    [
      app: :frit,
      version: "0.1.0",
      elixir: "~> 1.18",
      compilers: [:frit | Mix.compilers()],
      elixirc_paths: if(native?, do: ["lib/native"], else: ["lib"]),
      test_paths: if(native?, do: ["test/native"], else: ["test/nx"]),
      deps:
        if(native?, do: [], else: [{:nx, "~> 0.13.1"}, {:axon, "~> 0.8", only: [:dev, :test]}])
    ]
  end

  def application, do: [mod: {Frit.Application, []}, extra_applications: [:logger]]
end
