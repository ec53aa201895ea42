! checkpoints write|restart: as checkpoints.py, with unformatted records, and with a log that is never closed.
program checkpoints
    implicit none
    real(8), save :: values(400000)
    character(8) :: action
    integer :: i, step

    call get_command_argument(1, action)
    open (11, file='ckpt.log', position='append')
    if (action == 'write') then
        values = [(i, i=1, size(values))]
        call advance_and_save(1)
        call advance_and_save(2)
        flush (11)
        call kill(getpid(), 9)
    end if
    open (10, file='ckpt2', form='unformatted', status='old')
    read (10) step
    read (10) values
    close (10)
    call advance_and_save(step + 1)

contains

    subroutine advance_and_save(number)
        integer, intent(in) :: number

        values = values*1.5 + 1
        open (10, file='ckpt'//achar(iachar('0') + number), form='unformatted', status='replace')
        write (10) number
        write (10) values
        write (10) 'taken back'
        backspace (10)
        write (10) 'end'
        close (10)
        write (11, *) 'step', number, sum(values)
    end subroutine
end program
