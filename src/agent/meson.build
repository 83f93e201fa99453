# The agent is built the same way whatever the options are: no sanitizer or hardening can work without a C library.
agent_script = meson.current_source_dir() / 'agent.ld'
agent_elf = executable(
  'agent.elf', 'x86_64.S', 'hit.c', 'ring.c', 'syscalls.c', 'system.c', 'thread.c', 'wait.c',
  'output.c', 'streams.c', 'turn.c',
  include_directories: includes,
  c_args: ['-ffreestanding', '-fPIE', '-mgeneral-regs-only', '-fno-stack-protector', '-fcf-protection=none',
           '-fno-asynchronous-unwind-tables', '-fno-jump-tables', '-fno-sanitize=all', '-U_FORTIFY_SOURCE', '-g0',
           '-Wframe-larger-than=768'],
  link_args: ['-nostdlib', '-static', '-no-pie', '-fno-sanitize=all', '-Wl,--build-id=none,--emit-relocs,-e,0,--no-warn-rwx-segments',
              '-Wl,-T,' + agent_script],
  link_depends: agent_script,
  override_options: ['b_sanitize=none', 'b_coverage=false', 'b_lto=false', 'b_pie=false', 'optimization=2'])
agent_bin = custom_target(output: 'agent.bin', input: agent_elf, command: [find_program('flatten.sh'), '@INPUT@', '@OUTPUT@'])
sources += custom_target(output: 'blob.c', input: agent_bin, command: [find_program('embed.sh'), '@INPUT@', '@OUTPUT@'])
