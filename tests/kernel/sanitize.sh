#!/usr/bin/env bash
# Runs tests on a kernel built with sanitizers and with its invariants (TG_ASSERT) checked (gcc, Linux).
#
#   sanitize.sh                       AddressSanitizer and UBSan, on the seeded tests of this folder
#   sanitize.sh thread                ThreadSanitizer, on matchers that share a grammar
#   sanitize.sh address ARGUMENTS...  any other Python command, such as tests/kernel/fuzz_kernel.py
set -euo pipefail
cd "$(dirname "$0")/../.."
kind=${1:-address}
shift || true
if [ "$kind" = thread ]; then
  checks=thread runtime=libtsan.so tests=(tests/kernel/test_matcher.py -k threads)
else
  checks=address,undefined runtime=libasan.so tests=(tests/kernel -k "not real_vocabulary and not hostile")
fi

tree=build/sanitize-$kind
module=$tree/kernel-$(cat backends/native/kernel/* | cksum | cut -d' ' -f1).so
mkdir -p "$tree"
if [ ! -f "$module" ]; then
  rm -f "$tree"/kernel-*.so
  mapfile -t includes < <(python -c '
import nanobind, sysconfig
robin_map = nanobind.__path__[0] + "/ext/robin_map/include"
for path in nanobind.include_dir(), nanobind.source_dir(), robin_map, sysconfig.get_path("include"):
    print("-I" + path)')
  g++ -std=c++17 -O1 -g1 -shared -fPIC -fvisibility=hidden -fno-strict-aliasing -D_GLIBCXX_ASSERTIONS \
    -DTG_CHECK_INVARIANTS -fsanitize=$checks -fno-sanitize-recover=all "${includes[@]}" \
    backends/native/kernel/unity.cpp -o "$module"
fi
rm -rf "$tree/tabby_grammar"
cp -R grammar "$tree/tabby_grammar"
cp -R backends "$tree/tabby_grammar/backends"
rm -f "$tree"/tabby_grammar/backends/native/_kernel.*so
cp "$module" "$tree/tabby_grammar/backends/native/_kernel.so"

[ $# -gt 0 ] || set -- -m pytest -q -s -p no:cacheprovider "${tests[@]}"
# The C++ library is loaded early so that the runtime can intercept exceptions. Python never frees all it holds.
exec env PYTHONPATH="$tree:tests" ASAN_OPTIONS=detect_leaks=0 TSAN_OPTIONS=halt_on_error=1 OPENBLAS_NUM_THREADS=1 \
  LD_PRELOAD="$(g++ -print-file-name=$runtime) $(g++ -print-file-name=libstdc++.so)" \
  "$(python -c 'import sys; print(sys.executable)')" "$@"
