! Prints a line, and then ends as its argument says: end, stop, or misread, which fails with a unit locked.
program ending
  implicit none
  interface
    subroutine join() bind(c)
    end subroutine
    subroutine barrier() bind(c)
    end subroutine
  end interface
  character(len=8) :: way
  integer :: number

  call join()
  call get_command_argument(1, way)
  print '(a)', 'last words'
  call barrier()
  if (way == 'stop') stop 3
  if (way == 'misread') read (*, *) number
end program
