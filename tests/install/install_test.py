"""Installs Rillet, moves the prefix, and uses it from outside the checkout."""

import json
import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MODEL = ROOT / "tests/fixtures/interfaces/saved_model"
GLIBC = re.compile(r"(ld-linux.*|lib(c|m|mvec|dl|rt|pthread|resolv|util))\.so")


class Installation(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.scratch = Path(cls.enterClassContext(tempfile.TemporaryDirectory())).resolve()
        first = cls.scratch / "first place"
        cls.call("cmake", "--install", os.environ["RILLET_BUILD"], "--prefix", first)
        cls.prefix = first.rename(cls.scratch / "moved")

    @classmethod
    def call(cls, *command, env=None):
        done = subprocess.run(command, cwd=cls.scratch, env=env, capture_output=True, text=True)
        if done.returncode != 0:
            raise AssertionError(f"{command} failed:\n{done.stdout}{done.stderr}")
        return done.stdout

    def compilers(self, name):
        """The build's compiler, and the system's, whose C++ library may be older than ours."""
        found = {shutil.which(name), shutil.which(name, path=os.defpath)}
        return sorted(found - {None})

    def test_needs_only_glibc(self):
        for file in [self.prefix / "bin/rillet", *self.prefix.glob("lib/*.so")]:
            for name, path in re.findall(r"(\S+) => (\S+)", self.call("ldd", file)):
                if not GLIBC.match(Path(name).name):
                    self.assertTrue(Path(path).resolve().is_relative_to(self.prefix), (file, path))
        for file in [self.prefix / "bin/rillet", *self.prefix.glob("lib/**/*.so*")]:
            self.assertRegex(self.call("patchelf", "--print-rpath", file), r"^\$ORIGIN[^:]*$")

    def test_shares_no_unique_symbol_with_the_host(self):
        listing = self.call("nm", "-D", *self.prefix.glob("lib/**/*.so*"))
        self.assertIn("numpunct", listing)
        self.assertEqual(re.findall(r" u (\S+)", listing), [])

    def test_exports(self):
        def symbols(library):
            listing = self.call("nm", "-DC", "--defined-only", self.prefix / "lib" / library)
            return {line.split(" ", 2)[2] for line in listing.splitlines()}

        exported = symbols("libtensorflow.so") - {"VERS_1.0"}
        headers = "".join(file.read_text() for file in self.prefix.glob("include/tensorflow/c/*.h"))
        declared = re.findall(r"^TF_CAPI_EXPORT [^(]*?(TF_\w+)\(", headers, re.MULTILINE)
        self.assertEqual(exported, {f"{name}@@VERS_1.0" for name in declared})
        soname = self.call("patchelf", "--print-soname", self.prefix / "lib/libtensorflow.so")
        self.assertEqual(soname, "libtensorflow.so.2\n")
        for symbol in symbols("librillet.so"):
            self.assertRegex(symbol, r"^(\w+( name)? for )?rillet::")

    def test_command(self):
        words = ["run", MODEL, "--input", "[[1, 2, 3]]", "--json"]
        printed = self.call(self.prefix / "bin/rillet", *words, env={})
        self.assertEqual(json.loads(printed), {"y": [[22.5, 28.5]]})

    def test_c_program_through_pkg_config(self):
        environment = {**os.environ, "PKG_CONFIG_PATH": str(self.prefix / "lib/pkgconfig")}
        flags = self.call("pkg-config", "--cflags", "--libs", "tensorflow", env=environment)
        for compiler in self.compilers("gcc"):
            source = ROOT / "examples/c/predict.c"
            self.call(compiler, "-std=c99", source, "-o", "predict", *flags.split())
            printed = self.call("./predict", MODEL, "x_in", "y_out", "1", "2", "3", env={})
            self.assertEqual(printed, "22.5\n28.5\n")

    def test_cpp_program_through_find_package(self):
        for number, compiler in enumerate(self.compilers("g++")):
            build = f"build{number}"
            settings = [f"-DCMAKE_PREFIX_PATH={self.prefix}", f"-DCMAKE_CXX_COMPILER={compiler}"]
            self.call("cmake", "-GNinja", "-S", ROOT / "examples/cpp", "-B", build, *settings)
            self.call("cmake", "--build", build)
            printed = self.call(f"{build}/predict", MODEL, "1", "2", "3", env={})
            self.assertEqual(printed, "y: 22.5 28.5\n")
            # An exception from the library reaches the program's own handler.
            with self.assertRaisesRegex(AssertionError, "predict: input 'x' must be float32"):
                self.call(f"{build}/predict", MODEL, "1", env={})

    def test_memory_library_alone(self):
        needed = self.call("ldd", self.prefix / "lib/librillet-memory.so")
        self.assertNotRegex(needed, r"dnnl|protobuf|libcuda|librillet\.so")
        example = ROOT / "examples/arena"
        environment = {**os.environ, "PKG_CONFIG_PATH": str(self.prefix / "lib/pkgconfig")}
        flags = self.call("pkg-config", "--cflags", "--libs", "rillet-memory", env=environment)
        self.call("g++", "-std=c++20", example / "arena.cc", "-o", "arena", *flags.split())
        setting = f"-DCMAKE_PREFIX_PATH={self.prefix}"
        self.call("cmake", "-GNinja", "-S", example, "-B", "memory", setting)
        self.call("cmake", "--build", "memory")
        for program in ["./arena", "memory/arena"]:
            printed = self.call(program, env={})
            self.assertRegex(printed, r"in use 600 MiB of a limit of 1 GiB.*\n0 bytes are still")


if __name__ == "__main__":
    unittest.main()
