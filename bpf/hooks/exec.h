/* An exec by a member. */
#pragma once

#include "hooks/arrival.h"
#include "lib/role.h"

PK_FUNCTION int exec_describe(struct work *work, __u64 file, int script)
{
    if (!work)
        return 0;
    __u64 memory = KPOINTER(task_struct, work->task, mm);
    __u64 start = KREAD(mm_struct, memory, arg_start);

    place_set(&work->place, file_path(file));
    place_set(&work->new_place, current_folder());
    work->inode = KPOINTER(file, file, f_inode);
    work->record.detail.exec.inode = KREAD(inode, work->inode, i_ino);
    if (KREAD(inode, work->inode, i_nlink) == 0)
        work->record.flags |= PK_FLAG_MEMORY;
    if (record_level(work) == PK_RECORD_VIOLATIONS)
        work->record.flags |= PK_FLAG_CONTEXT;
    text_add_path(work, 0, &work->place);
    if (!text_add_bytes(work, 1, start, KREAD(mm_struct, memory, arg_end) - start, true))
        work->record.flags |= PK_FLAG_UNREADABLE;
    text_add_path(work, 2, &work->new_place);
    if (script)
        text_add_bytes(work, 3, address_of(work->name), work->name_size, false);
    return 0;
}

/*
 * Wrappers, and npm itself, run `node SCRIPT.js`. This puts such a script in w->name. Anything can
 * be named node, so without the suffix `node /usr/bin/ssh` would be ssh.
 */
PK_INLINE bool read_node_script(struct work *work)
{
    return dentry_is(work->place.dentry, "node") && argument_read(work, 1) &&
           work->name[0] != '-' && name_ends_in(work, 'j', 's');
}

/*
 * A version manager runs `node bin/gemini`, and a wrapper may give options first. Such a script can
 * be a step of the launch chain, but gets no program exception.
 */
PK_INLINE void add_node_script_stage(struct work *work)
{
    struct pk_program node = work->program;

    if (!dentry_is(work->place.dentry, "node") && !dentry_is(work->place.dentry, "bun"))
        return;
    for (__u32 i = 1; argument_read(work, i) && work->name[0] == '-' && i < 3; i++)
        continue;
    program_add_spelled(work);
    node.stage = work->program.stage;
    work->program = node;
}

PK_INLINE bool is_shell_script(struct work *work)
{
    return argument_read(work, dentry_is(work->place.dentry, "env")) &&
           name_ends_in(work, 's', 'h');
}

PK_INLINE void exec_judge(struct work *work, struct pk_member *member, __u64 binary)
{
    __u64 file = KPOINTER(linux_binprm, binary, file);
    __u64 spelled = KPOINTER(linux_binprm, binary, filename);
    bool script = spelled != KPOINTER(linux_binprm, binary, interp);

    name_read(work, spelled, false);
    exec_describe(work, file, script);
    if (script) {
        work->program = member->script;
        program_add_spelled(work);
        work->program.launcher |= is_shell_script(work);
    } else {
        program_of_file(work, file);
    }
    if (!script && read_node_script(work)) {
        work->program.identity = 0;
        program_add_spelled(work);
    } else if (!script && (may_launch(member) || member->flags & PK_MEMBER_LAUNCHING)) {
        add_node_script_stage(work);
    }
    program_add_argument(work);
    member_become(work, member);
    member->flags &= ~(PK_MEMBER_LAUNCHING | PK_MEMBER_VIA_ENV);
    if (script && dentry_is(work->place.dentry, "env"))
        member->flags |= PK_MEMBER_VIA_ENV;
    work->subject = member->subject;
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(on_exec, struct task_struct *task, int old_pid, struct linux_binprm *binary)
{
    __u64 address = bpf_get_current_task();
    bool halted = arrive_at_exec(address);
    struct pk_member *member = member_of(address);

    if (!member)
        return 0;
    if (!member_number(address) || member->flags & PK_MEMBER_DOOMED)
        bpf_send_signal(SIGKILL);
    __u64 previous = member->image;

    member->image = pk_mix(bpf_ktime_get_boot_ns(), address) | 1;
    struct work *work = work_for(member, address, PK_EXEC);

    if (!work) {
        /* An unknown program gets no exceptions. */
        member->subject = (struct pk_subject){.role = PK_ROLE_TOOL};
        member->program = member->image;
        member->flags &= ~(PK_MEMBER_LAUNCHING | PK_MEMBER_VIA_ENV);
        work_missing(member->session, member->slot);
        return 0;
    }
    work->record.detail.exec.previous_image = previous;
    exec_judge(work, member, address_of(binary));
    /* The collector records it, in the session that it makes for the task. */
    if (!halted)
        emit(work);
    work_release(work);
    return 0;
}

/* A second chance: a kernel that preempts tracepoints skips a program that is in use on the CPU. */
SEC("tp_btf/sched_process_exec")
int BPF_PROG(on_exec_again)
{
    if (!current_member())
        arrive_at_exec(bpf_get_current_task());
    return 0;
}

#if !PK_COMPAT

/* Only this hook sees a script's own file; by the tracepoint, its interpreter has replaced it. */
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
    struct work *work = work_for(member, bpf_get_current_task(), PK_EXEC);

    if (work) {
        program_of_file(work, KPOINTER(linux_binprm, address_of(binary), file));
        member->script = work->program;
        work_release(work);
    }
    return 0;
}

#endif
