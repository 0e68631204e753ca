/* Records a member's exec, and updates its program and role. */
#pragma once

#include "hooks/join.h"
#include "lib/program.h"

PK_FUNCTION int exec_describe(struct scratch *scratch, __u64 file, int script)
{
    if (!scratch)
        return 0;
    __u64 memory = KPOINTER(task_struct, scratch->task, mm);
    __u64 start = KREAD(mm_struct, memory, arg_start);

    location_set(&scratch->location, file_path(file));
    location_set(&scratch->new_location, current_folder());
    scratch->inode = KPOINTER(file, file, f_inode);
    scratch->record.detail.exec.inode = KREAD(inode, scratch->inode, i_ino);
    if (KREAD(inode, scratch->inode, i_nlink) == 0)
        scratch->record.flags |= PK_FLAG_MEMORY;
    if (record_level(scratch) == PK_RECORD_VIOLATIONS)
        scratch->record.flags |= PK_FLAG_CONTEXT;
    text_add_path(scratch, 0, &scratch->location);
    if (!text_add_bytes(scratch, 1, start, KREAD(mm_struct, memory, arg_end) - start, true))
        scratch->record.flags |= PK_FLAG_UNREADABLE;
    text_add_path(scratch, 2, &scratch->new_location);
    if (script)
        text_add_bytes(scratch, 3, address_of(scratch->name), scratch->name_size, false);
    return 0;
}

/*
 * Wrappers and npm itself run `node SCRIPT.js`. If this exec has that form, puts the script's path
 * in scratch->name. Any program can be named node, so without the test for the suffix `node
 * /usr/bin/ssh` would count as ssh.
 */
PK_INLINE bool read_node_script(struct scratch *scratch)
{
    return dentry_is(scratch->location.dentry, "node") && argument_read(scratch, 1) &&
           scratch->name[0] != '-' && name_ends_in(scratch, 'j', 's');
}

/*
 * A version manager runs `node bin/gemini`, and a wrapper may put options first. Such a script can
 * be a stage of the launch chain, but gets no program exception.
 */
PK_INLINE void add_node_script_stage(struct scratch *scratch)
{
    struct pk_program node = scratch->program;

    if (!dentry_is(scratch->location.dentry, "node") && !dentry_is(scratch->location.dentry, "bun"))
        return;
    for (__u32 i = 1; argument_read(scratch, i) && scratch->name[0] == '-' && i < 3; i++)
        continue;
    program_add_pathname(scratch);
    node.stage = scratch->program.stage;
    scratch->program = node;
}

PK_INLINE bool is_shell_script(struct scratch *scratch)
{
    return argument_read(scratch, dentry_is(scratch->location.dentry, "env")) &&
           name_ends_in(scratch, 's', 'h');
}

PK_INLINE void exec_identify(struct scratch *scratch, struct pk_member *member, __u64 binary)
{
    __u64 file = KPOINTER(linux_binprm, binary, file);
    __u64 filename = KPOINTER(linux_binprm, binary, filename);
    bool script = filename != KPOINTER(linux_binprm, binary, interp);

    name_read(scratch, filename, false);
    exec_describe(scratch, file, script);
    if (script) {
        scratch->program = member->script;
        program_add_pathname(scratch);
        scratch->program.launcher |= is_shell_script(scratch);
    } else {
        program_of_file(scratch, file);
    }
    if (!script && read_node_script(scratch)) {
        scratch->program.identity = 0;
        program_add_pathname(scratch);
    } else if (!script && (may_launch(member) || member->flags & PK_MEMBER_LAUNCHING)) {
        add_node_script_stage(scratch);
    }
    program_add_argument(scratch);
    member_become(scratch, member);
    member->flags &= ~(PK_MEMBER_LAUNCHING | PK_MEMBER_VIA_ENV);
    if (script && dentry_is(scratch->location.dentry, "env"))
        member->flags |= PK_MEMBER_VIA_ENV;
    scratch->subject = member->subject;
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(on_exec, struct task_struct *task, int old_pid, struct linux_binprm *binary)
{
    __u64 address = bpf_get_current_task();
    bool stopped = join_at_exec(address);
    struct pk_member *member = member_of(address);

    if (!member)
        return 0;
    if (!member_number(address) || member->flags & PK_MEMBER_KILL_PENDING)
        bpf_send_signal(SIGKILL);
    __u64 previous = member->exec_id;

    member->exec_id = pk_mix(bpf_ktime_get_boot_ns(), address) | 1;
    struct scratch *scratch = scratch_for(member, address, PK_EXEC);

    if (!scratch) {
        /* An unknown program gets no exceptions. */
        member->subject = (struct pk_subject){.role = PK_ROLE_TOOL};
        member->program = member->exec_id;
        member->flags &= ~(PK_MEMBER_LAUNCHING | PK_MEMBER_VIA_ENV);
        scratch_missing(member->session, member->slot);
        return 0;
    }
    scratch->record.detail.exec.previous_exec_id = previous;
    exec_identify(scratch, member, address_of(binary));
    /* If the task was stopped, the collector records the exec in the session that it creates. */
    if (!stopped)
        emit(scratch);
    scratch_release(scratch);
    return 0;
}

/* A backup for on_exec, for the reason given at on_fork in hooks/membership.h. */
SEC("tp_btf/sched_process_exec")
int BPF_PROG(on_exec_again)
{
    if (!current_member())
        join_at_exec(bpf_get_current_task());
    return 0;
}

#if !PK_COMPAT

/* Only this hook sees a script's own file. At the tracepoint, the interpreter has replaced it. */
LSM_HOOK(bprm_check_security, on_exec_check, struct linux_binprm *binary)
{
    struct pk_member *member = current_member();
    __u16 start = 0;

    if (!member ||
        KPOINTER(linux_binprm, binary, filename) != KPOINTER(linux_binprm, binary, interp))
        return 0;
    member->script = (struct pk_program){0};
    bpf_core_read(&start, sizeof(start), &binary->buf);
    if (start != bpf_htons('#' << 8 | '!'))
        return 0;
    struct scratch *scratch = scratch_for(member, bpf_get_current_task(), PK_EXEC);

    if (scratch) {
        program_of_file(scratch, KPOINTER(linux_binprm, address_of(binary), file));
        member->script = scratch->program;
        scratch_release(scratch);
    }
    return 0;
}

#endif
